"""Grants leases, lets them lapse, and tells those who asked. It owns the queue and the book."""

import asyncio
import errno
import logging
import os
import time
from collections import deque
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.model.duration import format_duration
from fluxres.model.pools import Supply
from fluxres.modules.pool.book import Book
from fluxres.modules.pool.queue import Claim, Queue
from fluxres.store.writebehind import WriteBehind
from fluxres.wire.message import Json

_MIN_EVENTS_PER_CHECKPOINT = 2000

Listener = Callable[[str, Json | OSError], None]
"""Takes a key, and its lease once that is on disk; or why the claim or the lease has ended."""


class Desk:
    def __init__(self, path: str) -> None:
        self.book, self.queue, self.changed = Book(), Queue(), Changed()
        logger = logging.getLogger("pool")
        self.log = WriteBehind(path, self.book, _MIN_EVENTS_PER_CHECKPOINT, logger)
        self.supplies: dict[str, Supply] = {}  # By name in lower case.
        self.confirmed: set[tuple[str, str]] = set()  # Lent items that may go to one next holder.
        self.listeners: dict[str, Listener] = {}  # By key.
        self._untold: deque[Json] = deque()  # Leases on their way to the disk.
        self._lapses: dict[str, asyncio.TimerHandle] = {}
        self._is_closed = False

    async def open(self) -> None:
        """After a restart, each holder has a whole ttl to come back in."""
        if os.path.exists(self.log.path):
            await self.log.open()
        for lease in self.book.leases.values():
            self._prolong(lease)

    async def close(self) -> None:
        self._is_closed = True
        for timer in self._lapses.values():
            timer.cancel()
        await self.log.close()

    async def run(self) -> None:
        try:
            with self.log.writing():
                await self._serve()
        finally:
            if self.log.death:  # Those who wait for a grant would wait for ever.
                for key in [*self.queue.claims, *(lease["key"] for lease in self._untold)]:
                    self._tell(key, self.log.death)
                self.changed.notify()

    async def _serve(self) -> None:
        """Whatever happened during one commit is served together, and goes into the next."""
        while True:
            await self.log.due()
            if self._is_closed:
                return
            self._grant()
            await self.log.commit()
            while self._untold and self.is_stored(self._untold[0]) and not self._is_closed:
                lease = self._untold.popleft()
                if self.book.leases.get(lease["key"]) is lease:
                    self._prolong(lease)
                    self._tell_state(lease)
            self.changed.notify()

    def _grant(self) -> None:
        for claim, items in self.queue.serve(self.supplies, self.book.held, self.confirmed):
            who: Json = {"holder": claim.holder, "job": claim.job, "ttl": claim.ttl_s}
            fence = self.book.next_fence(time.time())
            self.log.record("grant", key=claim.key, items=items, fence=fence, **who)
            self._untold.append(self.book.leases[claim.key])
            self.confirmed -= {(pool, item) for pool in items for item in items[pool]}

    def wake(self) -> None:
        self.log.wake()

    def is_stored(self, lease: Json) -> bool:
        return bool(lease.get("seq", 0) <= self.log.written)

    def set_supplies(self, supplies: dict[str, Supply]) -> None:
        self.supplies = supplies
        for claim, why in self.queue.hopeless(supplies):
            self.release(claim.key, OSError(errno.EOVERFLOW, why))
        self.wake()

    def ask(self, claim: Claim, listener: Listener) -> None:
        self.log.check_alive()
        self.queue.add(claim)
        self.listeners[claim.key] = listener
        self.wake()

    def listen(self, key: str, listener: Listener) -> None:
        """Take over a claim or a lease from whoever listened before."""
        self._tell(key, OSError(errno.EEXIST, "another request with its key took the lease over"))
        self.listeners[key] = listener
        if (lease := self.book.leases.get(key)) and self.is_stored(lease):
            self._tell_state(lease)

    def renew(self, key: str) -> Json:
        if (lease := self.book.leases.get(key)) is None or not self.is_stored(lease):
            raise no_lease()
        if "lost" in lease:
            raise OSError(errno.ENOLINK, lease["lost"])
        self._prolong(lease)
        return lease

    def release(self, key: str, why: OSError | None = None) -> None:
        """End a claim or a lease. It does no harm if there is none."""
        self.queue.remove(key)
        if key in self.book.leases:
            self.log.record("release", key=key)
        if timer := self._lapses.pop(key, None):
            timer.cancel()
        if why:
            self._tell(key, why)
        self.listeners.pop(key, None)
        self.wake()

    def lose(self, pool: str, item: str, reason: str) -> None:
        """The lease keeps its items until its holder, who may still be using them, lets go."""
        lease = self.book.leases.get(self.book.held[pool].get(item, ""))
        if lease and "lost" not in lease:
            self.log.record("lose", key=lease["key"], reason=f"lost {pool}:{item}: {reason}")
            self._tell_state(lease)

    def _prolong(self, lease: Json) -> None:
        key, ttl_s = lease["key"], lease["ttl"]
        if timer := self._lapses.pop(key, None):
            timer.cancel()
        if ttl_s:
            text = f"the lease lapsed: it was not renewed for {format_duration(ttl_s)}"
            why = OSError(errno.ETIME, text)
            self._lapses[key] = asyncio.get_running_loop().call_later(ttl_s, self.release, key, why)

    def _tell_state(self, lease: Json) -> None:
        news = OSError(errno.ENOLINK, lease["lost"]) if "lost" in lease else lease
        self._tell(lease["key"], news)

    def _tell(self, key: str, news: Json | OSError) -> None:
        if listener := self.listeners.get(key):
            listener(key, news)


def no_lease() -> OSError:
    return OSError(errno.ESRCH, "the lease is gone: it lapsed, or was released")
