"""The links to a broker's children: one ROUTER socket, driving the membership machine."""

import asyncio
import errno
import logging
from collections.abc import Callable
from typing import Any

import zmq

from fluxres.broker.link import PROTOCOL_VERSION, Kind, Link, Packet, Socket, unpack, unpack_report
from fluxres.broker.membership import Membership
from fluxres.broker.router import Router

# ZeroMQ says that some connection closed, but not whose. A send to that peer fails once the
# socket has caught up, which takes a moment.
_ROLL_CALLS_S = (0.0, 0.005, 0.03, 0.15, 0.5)
_LINGER_MS = 500

_log = logging.getLogger("overlay")


class Downlinks:
    """A child's routing id is RANK.INCARNATION."""

    def __init__(
        self,
        router: Router,
        members: Membership,
        ancestors: Callable[[], list[tuple[int, str]]],
        on_change: Callable[[], None],
    ) -> None:
        self._router, self._members = router, members
        self._ancestors, self._on_change = ancestors, on_change
        self._loop = asyncio.get_running_loop()
        self._links: dict[int, tuple[int, Link]] = {}  # By rank, with the incarnation.
        self._socket: Socket | None = None

    def listen(self, context: zmq.Context[Any], endpoint: str) -> None:
        self._endpoint = endpoint
        self._socket = Socket(context, zmq.ROUTER, self._on_frames)
        self._socket.zmq.router_mandatory = True  # Or else it drops packets in silence.
        self._socket.zmq.backlog = 4096
        self._socket.watch(zmq.EVENT_DISCONNECTED, self._on_disconnect)
        self._socket.zmq.bind(endpoint)

    def toward(self, rank: int) -> Link | None:
        child = self._members.child_toward(rank)
        return None if child is None else self._links[child][1]

    def broadcast(self, *packet: object) -> None:
        for _, link in list(self._links.values()):
            link.transmit(packet)

    def _on_disconnect(self, _: int) -> None:
        for delay_s in _ROLL_CALLS_S:
            self._loop.call_later(delay_s, self.broadcast, Kind.HEARTBEAT)

    def _on_frames(self, frames: list[bytes]) -> None:
        peer, packet = frames[0], unpack(frames[1])
        rank, incarnation = map(int, peer.split(b"."))
        was_silent = (child := self._members.children.get(rank)) and child.silent
        if packet[0] == Kind.HELLO:
            self._on_hello(rank, incarnation, packet[1])
        elif not self._members.hear(rank, incarnation, self._loop.time()):
            self._send(rank, incarnation, (Kind.GOODBYE, "this incarnation was given up"))
        elif packet[0] == Kind.REPORT:
            self._members.update(rank, unpack_report(packet))
            self._on_change()
        elif packet[0] == Kind.GOODBYE:
            self._lose(rank, incarnation, str(packet[1]))
        else:
            self._links[rank][1].receive(packet)
            if was_silent:
                self._on_change()

    def _on_hello(self, rank: int, incarnation: int, version: object) -> None:
        if version != PROTOCOL_VERSION:
            refusal = f"it speaks protocol {version!r}, and its parent {PROTOCOL_VERSION}"
        elif not self._members.join(rank, incarnation, self._loop.time()):
            refusal = "a newer incarnation has that rank"
        else:
            self.reconcile()
            link = Link(rank, self._router, lambda packet: self._send(rank, incarnation, packet))
            self._links[rank] = incarnation, link
            self._router.children.append(link)
            link.transmit((Kind.WELCOME, [(self._router.rank, self._endpoint), *self._ancestors()]))
            return
        _log.warning("refused rank %d: %s", rank, refusal)
        self._send(rank, incarnation, (Kind.GOODBYE, refusal))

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
        self._on_change()

    def close(self) -> None:
        if self._socket:
            self._socket.close(_LINGER_MS)
            self._socket = None
