"""Follows one job's events as they reach the disk. It reads the disk once, for the earlier ones."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.store.events import Record
from fluxres.wire.message import Json


def entry_of(record: Record) -> Json:
    """A job's event as RFC 18 writes it."""
    if isinstance(record.event, ev.Memo):
        return record.to_json() | {"context": record.attachment or {}}
    return record.to_json()


class Feed:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._readers: dict[int, list[asyncio.Queue[Record]]] = {}  # A job has few events.
        jobs.log.on_stored.append(self._on_stored)

    def _on_stored(self, records: Sequence[Record]) -> None:
        for record in records if self._readers else ():
            for queue in self._readers.get(record.subject or 0, ()):
                queue.put_nowait(record)

    async def so_far(self, job: Job) -> list[Record]:
        await self._jobs.settled()
        return await self._jobs.log.read_subject(job.id)

    async def follow(self, job: Job) -> AsyncGenerator[list[Record], None]:
        """The first list has the events so far. The last one ends with the job's last event."""
        queue = asyncio.Queue[Record]()
        is_stored = job.state is State.INACTIVE and job.id not in self._jobs.unstored
        self._readers.setdefault(job.id, []).append(queue)
        try:
            records = await self._jobs.log.read_subject(job.id)
            last_seq = records[-1].seq if records else 0
            yield records
            while not (is_stored or any(_is_last(record) for record in records)):
                records = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
                if new := [record for record in records if record.seq > last_seq]:
                    yield new
        finally:
            self._readers[job.id].remove(queue)
            if not self._readers[job.id]:
                del self._readers[job.id]


def _is_last(record: Record) -> bool:
    return isinstance(record.event, ev.Clean | ev.Invalidate)
