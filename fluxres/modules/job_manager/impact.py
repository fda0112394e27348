"""Tells those who are about to change the instance what jobs hold, and which would be harmed."""

import asyncio
import errno
from collections.abc import AsyncGenerator

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc, stream
from fluxres.messages.jobs import Allocated, Allocations
from fluxres.model.impact import Change, impact_of
from fluxres.model.rformat import encode_r
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.wire.message import Json


class Impacts:
    def __init__(
        self, context: Context, jobs: Jobs, allocator: Allocator, inventory: Inventory
    ) -> None:
        self._jobs, self._allocator, self._inventory = jobs, allocator, inventory
        self._spawn = context.spawn

    @rpc(Allocated, guests=True)
    def allocated(self, _: Allocated) -> Allocations:
        known, bookings = self._inventory.now.resources, self._allocator.bookings
        for grant in bookings.grants.values():  # After a reload, the inventory starts empty.
            if not grant.ranks <= known.ranks:
                known = grant.updated(known)
        return Allocations(encode_r(bookings.allocated(known)))

    @stream("impact")
    async def impact(self, request: Request) -> AsyncGenerator[Json, None]:
        """One response: the jobs that a change would harm. No job starts until the stream ends."""
        try:
            change = Change.from_json(request.payload)
        except (LookupError, TypeError, AttributeError) as error:
            raise OSError(errno.EPROTO, f"job-manager.impact: bad request: {error!r}") from None
        grants, jobs = self._allocator.bookings.grants, self._jobs
        running = {id_: grants[id_] for id_, job in jobs.running.items() if not job.ending}
        queued = {
            id_: job.submission
            for id_, job in jobs.active.items()
            if not (job.attempts and job.running) and not job.exception
        }
        self._allocator.pause()
        self._spawn(self._resume_after(closed := asyncio.Event()))
        try:
            yield impact_of(change, running, queued)._asdict()
            await asyncio.Future()
        finally:
            closed.set()

    async def _resume_after(self, closed: asyncio.Event) -> None:
        await closed.wait()
        await self._inventory.catch_up()
        self._allocator.resume()
