"""The link to a broker's parent: a DEALER socket to the nearest ancestor that lives."""

import asyncio
import errno
import logging
from collections.abc import Callable
from typing import Protocol

from fluxres.broker.clock import Clock
from fluxres.broker.overlay.admission import Hello
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.overlay.handshake import HANDSHAKE_FAILED, KeyCheck
from fluxres.broker.overlay.link import Kind, Link, Packet, unpack
from fluxres.broker.overlay.network import Network, Socket
from fluxres.broker.router import Router

_WELCOME_TIMEOUT_S = 5.0
_PARENT_PATIENCE_S = 1.0  # At boot, before a node settles for an ancestor further up.
_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 0.5
_LINGER_MS = 500
_CLOSED, _HANDSHAKE = "link closed", "the connection ended in the handshake"
_HANG_UP_PATIENCE_S = 30.0  # Behind a proxy, a rank 0 that is gone hangs up and never refuses.

_log = logging.getLogger("overlay")


class Owner(Protocol):
    """What the link to the parent needs of the overlay."""

    endpoints: Endpoints
    process: str
    router: Router
    on_shutdown: Callable[[], None]
    on_failure: Callable[[OSError], None]

    def on_attach(self, grown_hosts: str | None) -> None: ...

    def grow(self, hosts: str) -> None: ...


class Uplink:
    """Each attachment is a new incarnation, so nothing of an older one is taken for it."""

    def __init__(self, overlay: Owner, network: Network, clock: Clock) -> None:
        self.ancestors = list(overlay.endpoints.ancestors)  # Nearest first.
        self.link: Link | None = None
        self.attached = asyncio.Event()
        self.linger_ms = _LINGER_MS  # How long a goodbye may take to leave.
        self._overlay, self._router, self._network = overlay, overlay.router, network
        self._clock, self._loop = clock, asyncio.get_running_loop()
        self._ended: asyncio.Future[str] = self._loop.create_future()
        self._incarnation = 0
        self._key_check, self._handshake_event = KeyCheck(), 0
        self._heard_at, self.was_attached = self._loop.time(), False
        self._unreached: set[int] = set()  # The ancestors that were logged since the last link.

    async def run(self) -> None:
        try:
            await self._stay_attached()
        except OSError as error:
            self._overlay.on_failure(error)

    async def _stay_attached(self) -> None:
        endpoints, delay_s = self._overlay.endpoints, _FIRST_RETRY_S
        timeout_s = _PARENT_PATIENCE_S if endpoints.is_system_instance else None
        await self._attach(self.ancestors[0], timeout_s, endpoints.waits_for_parent)
        failing_since = self._loop.time()
        while True:
            for peer in self.ancestors:
                if (outcome := await self._attach(peer, _WELCOME_TIMEOUT_S)) is None:
                    delay_s, failing_since = _FIRST_RETRY_S, self._loop.time()
                    break
            else:
                is_overdue = self._loop.time() - failing_since > _HANG_UP_PATIENCE_S
                is_gone = outcome == _CLOSED or (outcome == _HANDSHAKE and is_overdue)
                if is_gone and not endpoints.is_system_instance:
                    self._give_up(self.ancestors[-1])
                await asyncio.sleep(delay_s)
                delay_s = min(2 * delay_s, _LAST_RETRY_S)

    def _give_up(self, root: Peer) -> None:
        """Rank 0 is gone, and will not be back."""
        if self.was_attached or self._overlay.endpoints.waits_for_parent:
            self._overlay.on_shutdown()
        else:
            text = f"cannot attach to rank {root.rank} at {root.endpoint}"
            mend = "check that the instance still runs, and that this node reaches it"
            self._overlay.on_failure(OSError(errno.EHOSTUNREACH, f"{text}: {mend}"))

    async def _attach(
        self, peer: Peer, timeout_s: float | None, patient: bool = False
    ) -> str | None:
        """Hold a link until it ends, or say why there was none. `patient` awaits a start."""
        self._ended = self._loop.create_future()
        socket = None
        try:
            socket = self._dial(peer, patient)
            await asyncio.wait([self._ended], timeout=timeout_s)
            if self.link is None:
                socket.close()  # Or ZeroMQ would connect again while the failure is judged.
                return await self._judge_failure(peer)
            self._key_check, self._unreached = KeyCheck(), set()
            _log.info("the link to rank %d ended: %s", peer.rank, await self._ended)
            return None
        finally:
            leaving = self.link is not None and (not self._ended.done() or self._ended.cancelled())
            if self.link and leaving:
                self.link.transmit((Kind.GOODBYE, "stopped"))
            if socket:
                socket.close(self.linger_ms if leaving else 0)
            self.attached.clear()
            if link := self.link:
                self.link = None
                self._router.drop(
                    link, errno.EHOSTUNREACH, f"the link to rank {peer.rank} was lost"
                )

    def _dial(self, peer: Peer, patient: bool) -> Socket:
        endpoints = self._overlay.endpoints
        self._incarnation = max(int(self._clock.time() * 1e9), self._incarnation + 1)
        socket: Socket = self._network.dial(
            peer,
            b"%d.%d" % (endpoints.rank, self._incarnation),
            lambda frames: self._receive(socket, peer.rank, frames[0]),
            lambda event: self._on_close(socket, event),
            patient,
        )
        socket.send((Kind.HELLO, *Hello.ours(endpoints.host, self._overlay.process)))
        return socket

    async def _judge_failure(self, peer: Peer) -> str:
        cause = self._ended.result() if self._ended.done() else "no answer"
        if peer.rank not in self._unreached:
            self._unreached.add(peer.rank)
            _log.warning("cannot attach to rank %d at %s: %s", peer.rank, peer.endpoint, cause)
        if cause != _HANDSHAKE:
            self._key_check.reset(peer)
        elif await self._key_check.is_refused(peer, self._handshake_event):
            text = f"rank {peer.rank} at {peer.endpoint} refused this broker's CURVE key"
            mend = "copy rank 0's bootstrap.curve_cert to this node"
            self._overlay.on_failure(OSError(errno.EACCES, f"{text}: {mend}"))
        return cause

    def _receive(self, socket: Socket, rank: int, frame: bytes) -> None:
        packet, self._heard_at = unpack(frame), self._loop.time()
        if packet[0] == Kind.WELCOME and not self.link:
            socket.read_events()
            if not self._ended.done():  # Or the link would end at once, which looks like a death.
                self._on_welcome(socket, rank, packet)
        elif packet[0] == Kind.GOODBYE:
            self._end(str(packet[1]))
        elif packet[0] == Kind.REFUSED:
            text = f"rank {rank} refused this broker as rank {self._router.rank}: {packet[1]}"
            self._overlay.on_failure(OSError(errno.EEXIST, text))
        elif packet[0] == Kind.SHUTDOWN:
            self._overlay.on_shutdown()
        elif packet[0] == Kind.HOSTS:
            self._overlay.grow(packet[1])
        elif self.link:
            self.link.receive(packet)

    def _on_welcome(self, socket: Socket, rank: int, packet: Packet) -> None:
        if self.was_attached:
            _log.info("attached again, to rank %d", rank)
        self.was_attached = True
        self._learn([Peer(int(r), str(at), str(key)) for r, at, key, *_ in packet[1]])
        self.link = Link(rank, self._router, lambda packet: self._send(socket, packet))
        self._router.parent = self.link
        self.attached.set()
        self._overlay.on_attach(packet[2])

    def _learn(self, ancestors: list[Peer]) -> None:
        """In a system instance the configured ones stay, since a dead router may come back."""
        if not self._overlay.endpoints.is_system_instance:
            reached = next(peer for peer in self.ancestors if peer.rank == ancestors[0].rank)
            self.ancestors = [reached, *ancestors[1:]]

    def _send(self, socket: Socket, packet: Packet) -> None:
        if not socket.send(packet) and not socket.is_closed:
            self._end("its queue is full")

    def _on_close(self, socket: Socket, event: int) -> None:
        if not self._ended.done():
            self._handshake_event = event
        self._end(_HANDSHAKE if event & HANDSHAKE_FAILED else _CLOSED)
        socket.read()  # What the parent said last still counts.

    def _end(self, cause: str) -> None:
        if not self._ended.done():
            self._ended.set_result(cause)

    def tick(self, paused_s: float, offline_s: float) -> None:
        if self.link:
            self._heard_at += paused_s
            if self._loop.time() - self._heard_at > offline_s:
                self._end("silent")
            else:
                self.link.transmit((Kind.HEARTBEAT,))
