"""Runs the epilog and then housekeeping on the nodes that a job has left.

The scheduler gets the resources back after both. The job ends after the epilog, and does not wait
for housekeeping. So what is still to do is kept in `Settings.cleanups`, and not in the job.
"""

import errno
import math
import signal

from msgspec.structs import replace

from fluxres.broker.context import Context
from fluxres.broker.module import rpc
from fluxres.messages.scripts import KillHousekeeping, RunScript, ScriptName, ScriptResults
from fluxres.model.idset import IdSet
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.modules.job_manager.scripts.runner import ScriptRunner, lost_as_failure, wait_status_of
from fluxres.modules.job_manager.table import Cleanup

_POLL_S = 0.5


class Cleanups:
    def __init__(
        self, context: Context, jobs: Jobs, runner: ScriptRunner, allocator: Allocator
    ) -> None:
        self._config, self._clock = context.config, context.clock
        self._jobs, self._runner, self._allocator = jobs, runner, allocator
        self._under_way: set[int] = set()
        self._housekeeping: dict[int, RunScript] = {}
        for cleanup in jobs.settings.cleanups.values():
            self._begin(cleanup, is_resumed=True)

    async def follow_config(self) -> None:
        while True:
            scripts = self._config.site.scripts
            wanted = ev.CleanAfterJobs("epilog" in scripts, "housekeeping" in scripts)
            if wanted != self._jobs.settings.cleaning:
                self._jobs.log.post(wanted)
            await self._config.reloaded.wait()

    def review(self, job: Job) -> None:
        cleanups = self._jobs.settings.cleanups
        if cleanups and (cleanup := cleanups.get(str(job.id))) and job.id not in self._under_way:
            self._begin(cleanup, is_resumed=False)

    def explain(self, job: Job) -> Reason | None:
        is_held = str(job.id) in self._jobs.settings.cleanups
        return (
            Reason("waits for the epilog or housekeeping of its last attempt") if is_held else None
        )

    def _begin(self, cleanup: Cleanup, *, is_resumed: bool) -> None:
        self._under_way.add(cleanup.job.id)
        self._runner.spawn(self._clean(cleanup, is_resumed))

    async def _clean(self, cleanup: Cleanup, is_resumed: bool) -> None:
        jobs, job_id = self._jobs, cleanup.job.id
        if cleanup.needs_epilog:
            if not cleanup.has_begun:
                jobs.post(jobs.active[job_id], ev.EpilogStart("job-manager.epilog"))
            status = await self._epilog(cleanup, is_resumed)
            jobs.post(jobs.active[job_id], ev.EpilogFinish("job-manager.epilog", status))
        await self._keep_house(cleanup, is_resumed)
        jobs.log.post(ev.CleanupEnd(job_id))
        self._under_way.remove(job_id)
        self._allocator.free(cleanup.job)
        if job := jobs.active.get(job_id):
            jobs.review_soon(job)

    async def _epilog(self, cleanup: Cleanup, is_resumed: bool) -> int:
        """Returns the wait status."""
        if (request := self._runner.request("epilog", cleanup.job, cleanup.allocation)) is None:
            return 0
        return await self._report(request, await self._runner.run(request, is_resumed=is_resumed))

    async def _report(self, request: RunScript, results: ScriptResults) -> int:
        """A node that was lost is not clean, so it has failed."""
        failures = results.failures + lost_as_failure(results)
        await self._runner.report(request, failures, drain=True)
        return wait_status_of(failures)

    async def _keep_house(self, cleanup: Cleanup, is_resumed: bool) -> None:
        script = self._runner.script("housekeeping")
        request = self._runner.request("housekeeping", cleanup.job, cleanup.allocation)
        if script is None or request is None:
            return
        if script.release_after_s < math.inf and len(request.ranks) > 1:
            request.wait_s = _POLL_S
        self._housekeeping[cleanup.job.id], release_at = request, math.inf
        async for results in self._runner.follow(request, is_resumed=is_resumed):
            await self._report(request, results)
            done = IdSet.parse(cleanup.allocation.ranks) - results.pending
            if done and results.pending and self._runner.is_per_rank("housekeeping"):
                release_at = min(release_at, self._clock.monotonic() + script.release_after_s)
                if self._clock.monotonic() >= release_at:
                    rest = self._allocator.free_part(cleanup.job.id, done, cleanup.allocation)
                    self._jobs.log.post(
                        ev.CleanupPart(cleanup.job.id), None, ev.attachment_of(rest)
                    )
        del self._housekeeping[cleanup.job.id]

    async def clean_early(self, job: Job, ranks: IdSet) -> None:
        """For nodes that leave a job while it runs. A script for rank 0 waits for the job's end."""
        part = replace(job.attempts[-1].allocation, ranks=str(ranks))
        names: tuple[ScriptName, ...] = "epilog", "housekeeping"
        for name in filter(self._runner.is_per_rank, names):
            if request := self._runner.request(name, job, part):
                await self._report(request, await self._runner.run(request, is_resumed=False))

    @rpc(KillHousekeeping)
    def kill(self, kill: KillHousekeeping) -> None:
        if kill.jobid is not None and kill.jobid not in self._housekeeping:
            raise OSError(errno.ENOENT, f"no housekeeping runs after job {kill.jobid}")
        for job_id, request in self._housekeeping.items():
            ranks = request.ranks if kill.ranks is None else request.ranks & IdSet.parse(kill.ranks)
            if ranks and kill.jobid in (None, job_id):
                grace_s = 0.0 if kill.signum == signal.SIGKILL else request.grace_s
                self._runner.kill(replace(request, ranks=ranks, grace_s=grace_s))
