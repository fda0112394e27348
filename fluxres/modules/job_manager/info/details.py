"""All that is known of one job: its jobspec, its resources, its usage and its eventlog."""

import json
from collections.abc import AsyncGenerator, Callable

from fluxres.broker.module import rpc, stream
from fluxres.messages.jobs import Attempt, Details, Entries, Eventlog, Lookup
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.info.rows import tasks_of
from fluxres.modules.job_manager.job import State
from fluxres.modules.job_manager.jobs import Jobs


class JobDetails:
    def __init__(self, jobs: Jobs, blobs: Blobs, reasons: Callable[[], Reasons]) -> None:
        self._jobs, self._blobs, self._reasons = jobs, blobs, reasons

    @rpc(Lookup)
    async def lookup(self, lookup: Lookup) -> Details:
        job = await self._jobs.find(lookup.id)
        digest = job.submission.jobspec  # Formats 1 and 2 did not keep an ended job's jobspec.
        jobspec = json.loads(await self._blobs.read(digest)) if digest else {}
        if lookup.environment and jobspec:
            environment = json.loads(await self._blobs.read(job.submission.environment))
            jobspec["attributes"]["system"]["environment"] = environment
        attempts, is_waiting = job.attempts, job.state < State.RUN
        last = attempts[-1] if attempts else None
        outcome = last.outcome if last and not is_waiting else None
        return Details(
            row=self._reasons().row_of(job),
            mode=job.submission.mode,
            takes_input=job.submission.keep and job.state is not State.INACTIVE,
            jobspec=jobspec,
            R=await self._jobs.resources_of(job, len(attempts) - 1) or None
            if last and not is_waiting
            else None,
            tasks=tasks_of(job, last) if last else None,
            peak_memory_bytes=outcome.peak_memory_bytes if outcome else None,
            cpu_s=outcome.cpu_s if outcome else None,
            attempts=[
                Attempt(a.allocation.nodelist, a.allocation.starttime, a.t_end, a.status, a.reason)
                for a in (attempts if is_waiting else attempts[:-1])
            ],
        )

    @stream(Eventlog)
    async def eventlog(self, request: Eventlog) -> AsyncGenerator[Entries, None]:
        """Only events that are on disk are told."""
        job, told = await self._jobs.find(request.id), request.skip
        while True:
            change = self._jobs.watch(job)
            has_ended = job.state is State.INACTIVE
            await (self._jobs.log.stored() if request.follow else self._jobs.settled())
            records = await self._jobs.log.read_subject(job.id)
            if len(records) > told:
                yield Entries([record.to_json() for record in records[told:]])
                told = len(records)
            if has_ended or not request.follow:
                return
            await change.wait()
