"""Grants leases, lets them lapse, and tells those who asked."""

import asyncio
import errno
import math
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.broker.clock import Clock
from fluxres.model.duration import format_duration
from fluxres.model.pools import Supply
from fluxres.modules.pool.queue import HEAD_START_S, Claim, Queue
from fluxres.modules.pool.state import Granted, Lease, Lost, PoolState, Released
from fluxres.store.eventlog import EventLog
from fluxres.store.events import Record

Listener = Callable[[str, Lease | OSError | bool], None]
"""Takes a key, and its lease once that is on disk, or else why the claim or the lease has ended.

A job's listener is also told whether its claim has an offer, whenever that changes.
"""


class Leases:
    def __init__(self, log: EventLog[PoolState], clock: Clock) -> None:
        self.log, self.state, self.queue, self.changed = log, log.state, Queue(), Changed()
        self.supplies: dict[str, Supply] = {}  # By name in lower case.
        self.confirmed: set[tuple[str, str]] = set()  # Lent items that may go to one next holder.
        self.listeners: dict[str, Listener] = {}  # By key.
        self._clock, self._work = clock, asyncio.Event()
        self._lapses: dict[str, asyncio.TimerHandle] = {}
        self._head_start: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Whatever has happened during one commit is served together, and goes into the next."""
        self.log.on_stored.append(self._on_stored)
        for lease in self.state.leases.values():  # Each holder has a whole ttl to come back in.
            self._prolong(lease)
        try:
            while await self._work.wait():
                self._work.clear()
                self._grant()
                self.changed.notify()
                await self.log.stored(or_failed=True)
        finally:
            self.log.on_stored.remove(self._on_stored)
            for timer in self._lapses.values():
                timer.cancel()

    def wake(self) -> None:
        self._work.set()

    def _grant(self) -> None:
        queue, offers, now = self.queue, self.queue.offers, self._clock.monotonic()
        for claim, items in queue.serve(self.supplies, self.state.held, self.confirmed, now):
            # Fences follow the clock, so they grow even if the store is restored or lost.
            fence = max(self.state.last_fence + 1, int(self._clock.time() * 10**6))
            self.log.post(Granted(claim.key, items, claim.holder, claim.job, claim.ttl_s, fence))
            self.confirmed -= {(pool, item) for pool in items for item in items[pool]}
            if claim.key in offers:  # Earlier offers may have been for the same items.
                self.wake()
        for key in offers:
            if key in queue.claims and key not in queue.offers:
                self._tell(key, False)
        for key in queue.offers:
            if key not in offers:
                self._tell(key, True)
        if self._head_start:
            self._head_start.cancel()
        if (newest := max(queue.offers.values(), default=-math.inf)) + HEAD_START_S > now:
            delay_s = newest + HEAD_START_S - now + 1e-3
            self._head_start = asyncio.get_running_loop().call_later(delay_s, self.wake)

    def _on_stored(self, records: list[Record]) -> None:
        for record in records:
            lease = isinstance(record.event, Granted) and self.state.leases.get(record.event.key)
            if lease and lease.seq == record.seq:
                self._prolong(lease)
                self._tell_of(lease)
        self.changed.notify()

    def is_stored(self, lease: Lease) -> bool:
        return lease.seq <= self.log.stored_seq

    def set_supplies(self, supplies: dict[str, Supply]) -> None:
        self.supplies = supplies
        for claim, why in self.queue.hopeless(supplies):
            self.release(claim.key, OSError(errno.EOVERFLOW, why))
        self.wake()

    def ask(self, claim: Claim, listener: Listener) -> None:
        self.queue.add(claim)
        self.listeners[claim.key] = listener
        self.wake()

    def take(self, key: str) -> None:
        self.queue.take(key)
        self.wake()

    def listen(self, key: str, listener: Listener) -> None:
        """Take over a claim or a lease from whoever listened before."""
        self._tell(key, OSError(errno.EEXIST, "another request with its key took the lease over"))
        self.listeners[key] = listener
        if (lease := self.state.leases.get(key)) and self.is_stored(lease):
            self._tell_of(lease)

    def renew(self, key: str) -> Lease:
        if (lease := self.state.leases.get(key)) is None or not self.is_stored(lease):
            raise no_lease()
        if lease.lost:
            raise OSError(errno.ENOLINK, lease.lost)
        self._prolong(lease)
        return lease

    def release(self, key: str, why: OSError | None = None) -> None:
        """End a claim or a lease. It does no harm if there is none."""
        self.wake()  # Before the writer wakes, so that the next grant shares this commit.
        self.queue.remove(key)
        if key in self.state.leases:
            self.log.post(Released(key))
        if timer := self._lapses.pop(key, None):
            timer.cancel()
        if why:
            self._tell(key, why)
        self.listeners.pop(key, None)

    def lose(self, pool: str, item: str, reason: str) -> None:
        """The lease keeps its items until its holder, who may still be using them, lets go."""
        lease = self.state.leases.get(self.state.held[pool].get(item, ""))
        if lease and not lease.lost:
            self.mark_lost(lease.key, f"lost {pool}:{item}: {reason}")

    def mark_lost(self, key: str, reason: str) -> None:
        if (lease := self.state.leases.get(key)) and lease.lost != reason:
            self.log.post(Lost(key, reason))
            self._tell_of(lease)

    def _prolong(self, lease: Lease) -> None:
        if timer := self._lapses.pop(lease.key, None):
            timer.cancel()
        if lease.ttl:
            text = f"the lease lapsed: it was not renewed for {format_duration(lease.ttl)}"
            self._lapses[lease.key] = asyncio.get_running_loop().call_later(
                lease.ttl, self.release, lease.key, OSError(errno.ETIME, text)
            )

    def _tell_of(self, lease: Lease) -> None:
        self._tell(lease.key, OSError(errno.ENOLINK, lease.lost) if lease.lost else lease)

    def _tell(self, key: str, news: Lease | OSError | bool) -> None:
        if listener := self.listeners.get(key):
            listener(key, news)


def no_lease() -> OSError:
    return OSError(errno.ESRCH, "the lease is gone: it lapsed, or was released")
