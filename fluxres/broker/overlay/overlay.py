"""One broker's place in the tree: its links, its heartbeat, and what it tells its parent."""

import asyncio
import logging
import os
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.broker.clock import Clock
from fluxres.broker.moduleclient import ModuleClient
from fluxres.broker.overlay.downlinks import Downlinks
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.overlay.heartbeat import Pace, until_beat_s
from fluxres.broker.overlay.link import Kind, Link, pack_report
from fluxres.broker.overlay.membership import Membership, Report, Timing
from fluxres.broker.overlay.network import Network
from fluxres.broker.overlay.uplink import Uplink
from fluxres.broker.router import Router
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet

_log = logging.getLogger("broker")


class Overlay:
    def __init__(
        self,
        endpoints: Endpoints,
        hosts: Hostlist,
        timing: Timing,
        quorum: int,
        network: Network,
        clock: Clock,
        on_shutdown: Callable[[], None],
        on_failure: Callable[[OSError], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._rank, self._timing, self._network = (rank := endpoints.rank), timing, network
        self.on_shutdown, self.on_failure = on_shutdown, on_failure
        self.endpoints, self.process = endpoints, os.urandom(6).hex()
        self.hosts = hosts  # Of every broker, in order of rank.
        self.grown_hosts: str | None = None  # The same, once ranks have been added.
        self.members = Membership(self._timing, self._loop.time())
        self.listeners: list[Callable[[Report], None]] = []
        self.members_changed = Changed()
        self.has_quorum = False  # Known on rank 0 only. It never reverts.
        self._quorum = quorum
        self.router = Router(rank, self._toward)
        self.caller = ModuleClient(f"{rank}.{self.process}.0", self.router)
        self._down = Downlinks(self, network)
        self._up = Uplink(self, network, clock) if rank else None
        self._tasks: list[asyncio.Task[None]] = []
        self._pace = Pace()
        self._report_due: asyncio.TimerHandle | None = None

    @property
    def parent_rank(self) -> int | None:
        """The ancestor that this broker is attached to, or else the one that it tries first."""
        if self._up is None:
            return None
        return self._up.link.rank if self._up.link else self._up.ancestors[0].rank

    @property
    def has_joined(self) -> bool:
        return self._up.was_attached if self._up else bool(self.members.online)

    @property
    def ancestors(self) -> list[Peer]:
        return self._up.ancestors if self._up else []

    def _toward(self, rank: int) -> Link | None:
        return self._down.toward(rank)

    def version_of(self, child: int) -> str:
        return self._down.versions[child]

    def next_hop(self, rank: int) -> int:
        """The neighbour on the way to `rank`; this broker if that is it, or there is no way."""
        hop = self._rank if rank == self._rank else self.members.child_toward(rank)
        if hop is None:
            return self._rank if self.parent_rank is None else self.parent_rank
        return hop

    async def attach(self) -> None:
        """A system instance's broker does not wait: nodes boot in any order."""
        self._tasks.append(asyncio.create_task(self._beat()))
        if self._up:
            self._tasks.append(asyncio.create_task(self._up.run()))
            if not self.endpoints.is_system_instance:
                await self._up.attached.wait()

    def come_online(self) -> None:
        """Modules are loaded: count this rank as joined, and let its children in."""
        if self.endpoints.bind:
            self._down.listen()
        self.members.come_online(IdSet([self._rank]))
        self._report()

    def grow(self, hosts: str) -> None:
        if hosts != str(self.hosts):
            self.hosts, self.grown_hosts = Hostlist.parse(hosts), hosts
            self._down.broadcast(Kind.HOSTS, hosts)

    def on_attach(self, grown_hosts: str | None) -> None:
        if grown_hosts:
            self.grow(grown_hosts)
        if self._up and self._up.link and self.members.online:
            # Not the state now: the next report is sent only if it differs from the last one.
            self._up.link.transmit(pack_report(self.members.last_report._replace(left={})))

    def changed(self) -> None:
        if self._report_due is None:
            delay_s = self._pace.delay_s(self._loop.time())
            self._report_due = self._loop.call_later(delay_s, self._report)

    def _report(self) -> None:
        self._report_due, before = None, self.members.last_report
        if report := self.members.take_report():
            if self._rank == 0:  # On routers too, the holds would add up.
                self._note_pace(report, report.online - before.online)
                self._log_members(report)
            if self._up and self._up.link:
                self._up.link.transmit(pack_report(report))
            for listener in list(self.listeners):
                listener(report)
            self.members_changed.notify()

    def _log_members(self, report: Report) -> None:
        for cause, ranks in report.left.items():
            _log.warning("rank %s left: %s", ranks, cause)
        if not self.has_quorum and len(report.online - report.torpid) >= self._quorum:
            self.has_quorum = True
            _log.info("the quorum has joined: ranks %s", report.online)

    def _note_pace(self, report: Report, joined: IdSet) -> None:
        if report.left:
            self._pace.on_loss(sum(map(len, report.left.values())), self._loop.time())
        if joined:
            self._pace.on_join(len(joined), self._loop.time())

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(until_beat_s(self._loop.time(), self._timing.heartbeat_s))
            paused_s = self.members.tick(self._loop.time())
            if self.endpoints.bind or self._rank == 0:  # A leaf has nobody to judge.
                self._down.reconcile()
                self._down.broadcast(Kind.HEARTBEAT)
            if self._up:
                self._up.tick(paused_s, self._timing.offline_s)

    async def close(self, *, whole_tree: bool) -> None:
        if whole_tree:
            self._down.broadcast(Kind.SHUTDOWN)
            if self._up:  # The parent went first, so a goodbye would wait in vain.
                self._up.linger_ms = 0
        self._down.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._network.close()
