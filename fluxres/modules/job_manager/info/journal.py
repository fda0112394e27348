"""The events of all jobs in one stream, which Flux's `JournalConsumer` reads."""

import contextlib
from collections.abc import AsyncGenerator

from fluxres.broker.module import stream
from fluxres.messages.jobinfo import ANY_ID, Journal, JournalEntry
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.info.feed import entry_of
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.store.events import Record

_IDS_PER_QUERY = 1000


class JobJournal:
    """A reader is a cursor in the job log, so one that is slow costs no memory."""

    def __init__(self, jobs: Jobs, blobs: Blobs) -> None:
        self._jobs, self._blobs = jobs, blobs

    @stream(Journal)
    async def journal(self, request: Journal) -> AsyncGenerator[JournalEntry, None]:
        log = self._jobs.log
        seq, in_memory = log.seq, {*self._jobs.active, *self._jobs.unstored}
        async for job_id in self._history(in_memory, self._jobs.settings.next_id, request.full):
            records = [record for record in await log.read_subject(job_id) if record.seq <= seq]
            if entry := await self._entry(job_id, records, request):
                yield entry
        yield JournalEntry(ANY_ID, [])
        async with contextlib.aclosing(log.follow(seq)) as pages:
            async for page in pages:
                for record in page.records:
                    if record.subject and (
                        entry := await self._entry(record.subject, [record], request)
                    ):
                        yield entry

    async def _history(
        self, in_memory: set[int], next_id: int, is_full: bool
    ) -> AsyncGenerator[int, None]:
        last, sql = 0, "SELECT subject FROM derived WHERE subject > ? AND subject < ? ORDER BY 1"
        while is_full and (
            rows := await self._jobs.log.query(f"{sql} LIMIT {_IDS_PER_QUERY}", [last, next_id])
        ):
            for (last,) in rows:
                if last not in in_memory:
                    yield last
        for job_id in sorted(in_memory):
            yield job_id

    async def _entry(
        self, job_id: int, records: list[Record], request: Journal
    ) -> JournalEntry | None:
        entry = JournalEntry(job_id, [])
        for record in records:
            if record.name in request.deny or not (
                request.allow is None or record.name in request.allow
            ):
                continue
            entry.events.append(entry_of(record))
            if isinstance(record.event, ev.Submit):
                with contextlib.suppress(OSError):  # The job has been purged since.
                    origin = ev.attached(record, ev.Origin)
                    entry.jobspec = await self._blobs.document(origin.submission) or None
            elif isinstance(record.event, ev.Alloc | ev.Realloc):
                entry.R = ev.attached(record, ev.Allocation).R
        return entry if entry.events else None
