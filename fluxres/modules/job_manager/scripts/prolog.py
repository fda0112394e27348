"""Runs the prolog between a job's `alloc` and its start.

If it fails, the node is taken to be at fault: it is drained, and the job is queued again. If it
fails in the next attempt too, the job is taken to be at fault: it is held, and nothing is drained.
"""

import os
from collections.abc import Callable

from fluxres.messages.jobs import HOLD
from fluxres.messages.scripts import RunScript, ScriptFailure, ScriptResults
from fluxres.model.nodes import name_ranks
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.scripts.runner import ScriptRunner, lost_as_failure, wait_status_of
from fluxres.store.events import Record


class Prologs:
    def __init__(
        self,
        jobs: Jobs,
        runner: ScriptRunner,
        restart_clock: Callable[[Job], None],
    ) -> None:
        """`restart_clock` has a job's time limit count from now."""
        self._spawn, self._jobs, self._runner = runner.spawn, jobs, runner
        self._restart_clock = restart_clock
        self._requests: dict[int, RunScript] = {}
        jobs.when_stored([ev.PrologStart], self._on_stored)
        for job in jobs.running.values():
            if job.attempts[-1].is_in_prolog:
                self._spawn(self._run(job, is_resumed=True))

    def on_alloc(self, job: Job) -> None:
        if self._runner.script("prolog"):
            self._jobs.post(job, ev.PrologStart("job-manager.prolog"))

    def _on_stored(self, record: Record) -> None:
        if record.subject in self._jobs.running:
            self._spawn(self._run(self._jobs.running[record.subject], is_resumed=False))

    def review(self, job: Job) -> None:
        if (request := self._requests.get(job.id)) and job.ending and not request.kill:
            script = self._runner.script("prolog")
            if script is None or script.cancel_on_exception:
                self._runner.kill(request)

    async def _run(self, job: Job, *, is_resumed: bool) -> None:
        results, failures = ScriptResults([]), list[ScriptFailure]()
        request = self._runner.request("prolog", job, job.attempts[-1].allocation)
        has_failed_before = any(
            a.interruption and a.interruption.type == ev.PROLOG for a in job.attempts[-2:-1]
        )
        if request:
            self._requests[job.id] = request
            self.review(job)
            results = await self._runner.run(request, is_resumed=is_resumed)
            del self._requests[job.id]
            if not request.kill:
                failures = results.failures
                await self._runner.report(request, failures, drain=not has_failed_before)
            else:  # As in Flux, a node on which it would not end is drained.
                stuck = [failure for failure in results.failures if failure.outlasted_grace]
                await self._runner.report(request, stuck, drain=True)
        if not job.is_in_prolog:  # Its jobspec could not be read from the store, which ended it.
            return
        if results.unreached:
            note = f"{name_ranks(results.unreached)} went offline during the prolog"
            lifecycle.fail(self._jobs, job, ev.NODE_FAILURE, note)
        if failures and not job.ending:
            self._run_again(job, failures[0], hold=has_failed_before)
        if request and not job.ending:
            self._restart_clock(job)
        status = wait_status_of(results.failures + lost_as_failure(results))
        self._jobs.post(job, ev.PrologFinish("job-manager.prolog", status))

    def _run_again(self, job: Job, failure: ScriptFailure, *, hold: bool) -> None:
        note = f"its prolog on {name_ranks(failure.ranks)} {failure.text}"
        lifecycle.fail(self._jobs, job, ev.PROLOG, note)
        if hold:
            self._jobs.post(job, ev.Urgency(HOLD, os.getuid(), "its prolog has failed twice"))
