"""One broker's place in the tree: its links, its heartbeat, and what it tells its parent."""

import asyncio
from collections.abc import Callable

import zmq

from fluxres.broker.downlinks import Downlinks
from fluxres.broker.link import Kind, Link, pack_report
from fluxres.broker.membership import Membership, Report
from fluxres.broker.router import Router
from fluxres.broker.settings import Settings
from fluxres.broker.uplink import Uplink
from fluxres.model.idset import IdSet

_REPORT_DELAY_S = 0.002  # Changes that come this close together travel as one.


class Overlay:
    def __init__(self, rank: int, settings: Settings, on_shutdown: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._rank, self._settings = rank, settings
        self._context = zmq.Context()
        self.members = Membership(settings.timing, self._loop.time())
        self.listeners: list[Callable[[Report], None]] = []
        self.router = Router(rank, self._toward)
        self._down = Downlinks(self.router, self.members, self._ancestors, self._changed)
        self._up: Uplink | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._report_due: asyncio.TimerHandle | None = None
        if rank:
            parent = settings.parent_of(rank), settings.endpoint(settings.parent_of(rank))
            self._up = Uplink(self._context, self.router, parent, self._report_all, on_shutdown)

    @property
    def parent_rank(self) -> int | None:
        return self._up.ancestors[0][0] if self._up else None

    def _toward(self, rank: int) -> Link | None:
        return self._down.toward(rank)

    def _ancestors(self) -> list[tuple[int, str]]:
        return self._up.ancestors if self._up else []

    def next_hop(self, rank: int) -> int:
        """The neighbour on the way to `rank`; this broker if that is it, or there is no way."""
        hop = self._rank if rank == self._rank else self.members.child_toward(rank)
        if hop is None:
            return self._rank if self.parent_rank is None else self.parent_rank
        return hop

    async def attach(self) -> None:
        self._tasks.append(asyncio.create_task(self._beat()))
        if self._up:
            self._tasks.append(asyncio.create_task(self._up.run()))
            await self._up.attached.wait()

    def come_online(self) -> None:
        """Modules are loaded: count this rank as joined, and let its children in."""
        if self._settings.has_children(self._rank):
            self._down.listen(self._context, self._settings.endpoint(self._rank))
        self.members.come_online(IdSet([self._rank]))
        self._report()

    def _changed(self) -> None:
        if self._report_due is None:
            self._report_due = self._loop.call_later(_REPORT_DELAY_S, self._report)

    def _report(self) -> None:
        self._report_due = None
        if report := self.members.take_report():
            if self._up and self._up.link:
                self._up.link.transmit(pack_report(report))
            for listener in list(self.listeners):
                listener(report)

    def _report_all(self) -> None:
        if self._up and self._up.link and self.members.online:
            self._up.link.transmit(
                pack_report(Report(self.members.online, self.members.torpid, {}))
            )

    async def _beat(self) -> None:
        timing = self._settings.timing
        while True:
            await asyncio.sleep(timing.heartbeat_s)
            paused_s = self.members.tick(self._loop.time())
            self._down.reconcile()
            self._down.broadcast(Kind.HEARTBEAT)
            if self._up:
                self._up.tick(paused_s, timing.offline_s)

    async def close(self, *, whole_tree: bool) -> None:
        if whole_tree:
            self._down.broadcast(Kind.SHUTDOWN)
        self._down.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._context.term()  # Waits, briefly, until the last packets have left.
