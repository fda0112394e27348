"""All that is known of one job: its jobspec, its resources, its usage and its eventlog."""

from collections.abc import AsyncGenerator, Callable

from fluxres.broker.module import Request, rpc, stream
from fluxres.messages.jobs import Attempt, Details, Entries, Eventlog, Lookup
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.info import guests
from fluxres.modules.job_manager.info.feed import entry_of
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.info.rows import tasks_of
from fluxres.modules.job_manager.job import State
from fluxres.modules.job_manager.jobs import Jobs


class JobDetails:
    def __init__(
        self, jobs: Jobs, blobs: Blobs, access: Access, reasons: Callable[[], Reasons]
    ) -> None:
        self._access = access
        self._jobs, self._blobs, self._reasons = jobs, blobs, reasons

    @rpc(Lookup, guests=True)
    async def lookup(self, lookup: Lookup, request: Request) -> Details:
        job = await self._access.find(lookup.id, request)
        jobspec = await self._blobs.document(job.submission, environment=lookup.environment)
        attempts, is_waiting = job.attempts, job.state < State.RUN
        last = attempts[-1] if attempts else None
        outcome = last.outcome if last and not is_waiting else None
        return Details(
            row=guests.row_for(request, job, self._reasons()),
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

    @stream(Eventlog, guests=True)
    async def eventlog(self, query: Eventlog, request: Request) -> AsyncGenerator[Entries, None]:
        """Only events that are on disk are told."""
        job, told = await self._access.find(query.id, request), query.skip
        while True:
            change = self._jobs.watch(job)
            has_ended = job.state is State.INACTIVE
            await (self._jobs.log.stored() if query.follow else self._jobs.settled())
            records = await self._jobs.log.read_subject(job.id)
            if len(records) > told:
                yield Entries([entry_of(record) for record in records[told:]])
                told = len(records)
            if has_ended or not query.follow:
                return
            await change.wait()
