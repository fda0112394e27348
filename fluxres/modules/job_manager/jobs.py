"""The one way in which the parts find jobs, change them, and hear of changes."""

import asyncio
import contextlib
import errno
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from fluxres.broker.changed import Changed
from fluxres.broker.context import Context
from fluxres.model.errors import brief
from fluxres.model.jobid import MAX_ID
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.slices import JOBS_PER_SLICE, slices
from fluxres.modules.job_manager.table import JobTable, Settings, ended_job
from fluxres.store.eventlog import EventLog
from fluxres.store.events import Blob, Event, Record
from fluxres.wire.message import Json

T = TypeVar("T")

MAX_CHANGES = 1000  # Of one job: memos, updates, urgencies and exceptions that end nothing.

_SLICES_PER_COMMIT = 16
_DISK_PATIENCE_S = 2.0

Review = Callable[[Job], None]
"""A part's reaction to a job that has changed. It does whatever the job's present state asks.

It does not learn which event changed the job, and may see a job twice. So after a restart, it is
enough that every part reviews every active job.
"""


class Jobs:
    def __init__(self, log: EventLog[JobTable], context: Context) -> None:
        self.log, self._spawn = log, context.spawn
        self.changed = Changed()  # Notified after any job has been reviewed.
        self.on_all_reviewed: list[Callable[[], None]] = []
        self.on_ended: list[Callable[[Job], object]] = []  # Each is called once for each job.
        self.unstored: dict[int, Job] = {}  # Jobs that have ended, until that is on disk.
        self._unreviewed: dict[int, Job] = {}
        self._has_unreviewed = asyncio.Event()
        self._watched: dict[int, asyncio.Event] = {}
        self._when_stored: dict[type[Event], list[Callable[[Record], None]]] = {}
        log.on_stored.append(self._on_stored)
        self.when_stored([ev.Clean], self._on_end_stored)

    @property
    def active(self) -> dict[int, Job]:
        return self.log.state.active

    @property
    def running(self) -> dict[int, Job]:
        return self.log.state.running

    @property
    def settings(self) -> Settings:
        return self.log.state.settings

    def post(
        self,
        job: Job,
        event: Event,
        attachment: Struct | Json | None = None,
        *,
        timestamp: float | None = None,
        blobs: Sequence[Blob] = (),
    ) -> None:
        """The job changes at once. The event is written, and the job reviewed, soon after."""
        more = ev.attachment_of(attachment) if isinstance(attachment, Struct) else attachment
        self.log.post(event, subject=job.id, attachment=more, blobs=blobs, timestamp=timestamp)
        if isinstance(event, ev.Clean):
            self.unstored[job.id] = job
            for callback in self.on_ended:
                callback(job)
        self.review_soon(job)

    def review_soon(self, job: Job) -> None:
        if not self._unreviewed:
            self._has_unreviewed.set()
        self._unreviewed[job.id] = job

    async def review_changes(self, reviews: Sequence[Review]) -> None:
        """Show each job that has changed to the parts, in their order.

        A job is not shown again for what its own review posts. So a part must come after the
        parts to whose events it reacts.
        """
        while True:
            await self._has_unreviewed.wait()
            for job in list(itertools.islice(self._unreviewed.values(), JOBS_PER_SLICE)):
                for review in reviews:
                    review(job)
                del self._unreviewed[job.id]
                if watched := self._watched.pop(job.id, None):
                    watched.set()
            self.changed.notify()
            if self._unreviewed:
                await asyncio.sleep(0)
                continue
            self._has_unreviewed.clear()
            for callback in self.on_all_reviewed:
                callback()

    def watch(self, job: Job) -> asyncio.Event:
        """An event that is set after the job's next review, if it is still active."""
        if job.state is State.INACTIVE:
            return asyncio.Event()
        return self._watched.setdefault(job.id, asyncio.Event())

    async def next_change(self, job: Job) -> None:
        await self.watch(job).wait()

    async def until_ended(self, job: Job) -> None:
        while job.state is not State.INACTIVE:
            await self.next_change(job)

    async def settled(self) -> None:
        """Wait until all that was posted is on disk, unless the disk fails."""
        await self.log.stored(or_failed=True)

    async def settled_or_slow(self) -> None:
        """`settled`, for a listing, which must not wait long for a disk that hangs."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DISK_PATIENCE_S):
                await self.settled()

    async def reviewed(self) -> None:
        """Wait until the parts have seen the jobs that have changed so far."""
        if self._unreviewed:
            last = next(reversed(self._unreviewed))
            while last in self._unreviewed:
                await self.changed.wait()

    def check_may_change(self, job: Job) -> None:
        self.check_writable()
        if job.changes >= MAX_CHANGES:
            text = f"job {job.id} has been changed {MAX_CHANGES} times, which is the limit"
            raise OSError(errno.EOVERFLOW, text)

    def check_writable(self) -> None:
        """For a request whose change must not be acknowledged unless it will last."""
        if self.log.failure:
            raise OSError(errno.EIO, f"nothing was changed: {self.log.failure}")

    async def carry_out(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a change to many jobs to its end, even if the client that asked for it leaves."""

        async def outcome() -> T | OSError:
            try:
                return await work
            except (
                OSError
            ) as error:  # The log may close meanwhile, which is no fault of the module.
                return error

        if isinstance(result := await asyncio.shield(self._spawn(outcome())), OSError):
            raise result
        return result

    async def paced(self, jobs: Iterable[Job]) -> AsyncIterator[list[Job]]:
        """Slices of jobs to post events to. Reviews and the disk keep up, so memory is bounded."""
        count = 0
        async for some in slices(jobs):
            yield some
            if (count := count + 1) % _SLICES_PER_COMMIT == 0:
                await self.settled()

    def when_stored(self, kinds: Iterable[type[Event]], callback: Callable[[Record], None]) -> None:
        """Have each event of these kinds passed to the callback, once it is on disk."""
        for kind in kinds:
            self._when_stored.setdefault(kind, []).append(callback)

    def _on_stored(self, records: Sequence[Record]) -> None:
        for record in records:
            for callback in self._when_stored.get(type(record.event), ()):
                callback(record)

    def _on_end_stored(self, record: Record) -> None:
        self.unstored.pop(record.subject or 0, None)

    async def find(self, job_id: int) -> Job:
        """An active job, or one that has ended and is still kept."""
        if found := await self.find_all([job_id]):
            return found[0]
        raise self.no_such_job(job_id)

    async def find_all(self, ids: Iterable[int]) -> list[Job]:
        """The jobs with these ids, in the order given, less unknown ones. Give at most 1,000."""
        found = {id_: self.active.get(id_) or self.unstored.get(id_) for id_ in ids}
        if absent := [id_ for id_, job in found.items() if job is None and 0 < id_ <= MAX_ID]:
            ended = await self.ended(f"subject IN ({','.join('?' * len(absent))})", absent)
            found |= {job.id: job for job in ended}
        return [job for job in found.values() if job]

    async def ended(self, condition: str, values: Sequence[Any]) -> list[Job]:
        """The jobs whose end is on disk, and whose row meets an SQL condition."""
        rows = await self.log.query(f"SELECT job FROM derived WHERE {condition}", values)
        return [ended_job(text) for (text,) in rows]

    async def resources_of(self, job: Job, index: int) -> Json:
        """The R of one of a job's attempts."""
        allocation = job.attempts[index].allocation
        if (r := allocation.R) is None:
            await self.settled()
            records = await self.log.read_subject(job.id)
            grants = [r.attachment for r in records if isinstance(r.event, ev.Alloc | ev.Realloc)]
            r = (grants[index] or {}).get("R") if index < len(grants) else None
        if r is None:
            return {}
        return r | {"execution": r["execution"] | {"expiration": allocation.expiration}}

    async def find_active(self, job_id: int) -> Job:
        """If the job is active, this returns without a pause."""
        job = self.active.get(job_id) or await self.find(job_id)
        if job.state is State.INACTIVE:
            raise OSError(errno.ESRCH, f"job {job_id} is over already: {job.result}")
        if job.state is State.NEW:
            raise OSError(errno.EAGAIN, f"job {job_id} is still being submitted: try again")
        return job

    def no_such_job(self, job_id: int) -> OSError:
        hint = ", or it ended too long ago to be kept" if 0 < job_id < self.settings.next_id else ""
        return OSError(errno.ENOENT, f"no job {brief(job_id)}{hint}: see 'fluxres jobs'")
