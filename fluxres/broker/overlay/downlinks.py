"""The links to a broker's children: one ROUTER socket, driving the membership machine."""

import asyncio
import errno
import json
import logging
from collections.abc import Coroutine
from typing import Any, Protocol

import zmq

from fluxres.broker.moduleclient import ModuleClient
from fluxres.broker.overlay import admission
from fluxres.broker.overlay.admission import Hello
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.overlay.link import Kind, Link, Packet, unpack, unpack_report
from fluxres.broker.overlay.membership import Membership, Report
from fluxres.broker.overlay.network import Network, Socket
from fluxres.broker.router import Router
from fluxres.model.errors import brief, describe
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet

# ZeroMQ says that some connection closed, but not whose. A send to that peer fails once the
# socket has caught up, which takes a moment.
_ROLL_CALLS_S = (0.0, 0.005, 0.03, 0.15, 0.5)
_STRANGER_LOG_S = 10.0
_LINGER_MS = 500

_log = logging.getLogger("overlay")


class Owner(Protocol):
    """What the links to the children need of the overlay."""

    endpoints: Endpoints
    router: Router
    caller: ModuleClient
    members: Membership
    hosts: Hostlist
    grown_hosts: str | None

    @property
    def ancestors(self) -> list[Peer]: ...

    def changed(self) -> None: ...


class Downlinks:
    """A child's routing id is RANK.INCARNATION."""

    def __init__(self, overlay: Owner, network: Network) -> None:
        self.versions: dict[int, str] = {}  # Of fluxres, for each child that has attached.
        self._overlay, self._router, self._members = overlay, overlay.router, overlay.members
        self._network, self._loop = network, asyncio.get_running_loop()
        self._links: dict[int, tuple[int, Link]] = {}  # By rank, with the incarnation.
        self._socket: Socket | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._roll_calls: list[asyncio.TimerHandle] = []
        self._quiet_until: dict[int, float] = {}  # For each kind of failed handshake.

    def listen(self) -> None:
        self._socket = self._network.listen(self._on_frames, self._on_event)

    def toward(self, rank: int) -> Link | None:
        child = self._members.child_toward(rank)
        return None if child is None else self._links[child][1]

    def broadcast(self, *packet: object) -> None:
        for _, link in list(self._links.values()):
            link.transmit(packet)

    def _on_event(self, event: int) -> None:
        if event == zmq.EVENT_DISCONNECTED:
            for timer in self._roll_calls[1:]:
                timer.cancel()
            self._roll_calls = [
                self._loop.call_later(s, self.broadcast, Kind.HEARTBEAT) for s in _ROLL_CALLS_S
            ]
        elif self._loop.time() >= self._quiet_until.get(event, 0.0):
            self._quiet_until[event] = self._loop.time() + _STRANGER_LOG_S
            if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                _log.error("refused a peer that has the wrong CURVE key, or none")
            elif self._overlay.endpoints.keys:  # A peer without one may see that before we do.
                _log.warning("a peer hung up in the handshake: it died, or has no CURVE key")

    def _on_frames(self, frames: list[bytes]) -> None:
        peer, packet = frames[0], unpack(frames[1])
        rank, incarnation = map(int, peer.split(b"."))
        was_silent = (child := self._members.children.get(rank)) and child.silent
        if packet[0] == Kind.HELLO:
            self._begin(self._on_hello(rank, incarnation, Hello.unpack(packet[1:])))
        elif packet[0] == Kind.APPLY:
            wish, hello = json.dumps(packet[1]).encode(), Hello.unpack(packet[2:])
            self._begin(self._on_application(rank, incarnation, wish, hello))
        elif not self._members.hear(rank, incarnation, self._loop.time()):
            self._send(rank, incarnation, (Kind.GOODBYE, "this incarnation was given up"))
        elif packet[0] == Kind.REPORT:
            self._members.update(rank, self._credible(unpack_report(packet)))
            self._overlay.changed()
        elif packet[0] == Kind.GOODBYE:
            self._lose(rank, incarnation, brief(packet[1]))
        else:
            self._links[rank][1].receive(packet)
            if was_silent:
                self._overlay.changed()

    def _credible(self, report: Report) -> Report:
        """A router that still runs on an older [bootstrap] table may have ranks that we lack."""
        ranks = IdSet.below(len(self._overlay.hosts)) - IdSet([0, self._router.rank])
        left = {cause: gone & ranks for cause, gone in report.left.items()}
        return Report(report.online & ranks, report.torpid & ranks, left)

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _on_hello(self, rank: int, incarnation: int, hello: Hello) -> None:
        overlay = self._overlay
        if refusal := admission.mismatch(hello) or admission.misplacement(
            rank, hello, overlay.hosts
        ):
            self._refuse(rank, incarnation, refusal)
            return
        seen = self._members.children.get(rank)
        holder = await admission.holder_of(rank, overlay.caller)
        if holder not in (None, hello.process):
            self._refuse(
                rank, incarnation, f"{hello.host} has a running broker: stop that one first"
            )
            return
        if holder is None and seen:  # Its clock may have gone back, so the numbers say nothing.
            self._members.lose(rank, seen.incarnation, "restarted", self._loop.time())
        elif holder is None and rank in self._members.children:  # Two came at once.
            self._send(rank, incarnation, (Kind.GOODBYE, "another claim came first"))
            return
        if not self._members.join(rank, incarnation, self._loop.time()):
            self._send(rank, incarnation, (Kind.GOODBYE, "a newer incarnation has that rank"))
            return
        self.reconcile()
        link = Link(rank, self._router, lambda packet: self._send(rank, incarnation, packet))
        self._links[rank], self.versions[rank] = (incarnation, link), hello.software
        self._router.children.append(link)
        keys = overlay.endpoints.keys
        here = Peer(self._router.rank, overlay.endpoints.connect, keys.public if keys else "")
        link.transmit((Kind.WELCOME, [here, *overlay.ancestors], overlay.grown_hosts))

    async def _on_application(self, nobody: int, number: int, wish: bytes, hello: Hello) -> None:
        """A node that has no rank yet asks for one. The resource module decides."""
        try:
            if refusal := admission.mismatch(hello):
                raise OSError(errno.EPROTO, refusal)
            place = await self._overlay.caller.rpc("resource.join", wish, rank=0)
        except OSError as error:
            self._send(nobody, number, (Kind.REFUSED, describe(error)))
        else:
            self._send(nobody, number, (Kind.WELCOME, place))

    def _refuse(self, rank: int, incarnation: int, why: str) -> None:
        _log.warning("refused a claim to rank %d: %s", rank, why)
        self._send(rank, incarnation, (Kind.REFUSED, why))

    def _send(self, rank: int, incarnation: int, packet: Packet) -> None:
        if self._socket and not self._socket.send(packet, b"%d.%d" % (rank, incarnation)):
            self._loop.call_soon(self._lose, rank, incarnation, "link closed")

    def _lose(self, rank: int, incarnation: int, cause: str) -> None:
        self._members.lose(rank, incarnation, cause, self._loop.time())
        self.reconcile()

    def reconcile(self) -> None:
        """Close the links of the children that the membership machine has given up."""
        children = self._members.children
        lost = [
            self._links.pop(rank)
            for rank, (incarnation, _) in list(self._links.items())
            if rank not in children or children[rank].incarnation != incarnation
        ]
        for _, link in lost:
            self._router.drop(link, errno.EHOSTUNREACH, f"the link to rank {link.rank} was lost")
        self._overlay.changed()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for _, link in self._links.values():
            link.flush()
        if self._socket:
            self._socket.close(_LINGER_MS)
        self._socket = None
