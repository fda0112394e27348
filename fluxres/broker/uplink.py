"""The link to a broker's parent: a DEALER socket to the nearest ancestor that lives."""

import asyncio
import errno
import logging
import time
from collections.abc import Callable
from typing import Any

import zmq

from fluxres.broker.link import PROTOCOL_VERSION, Kind, Link, Packet, Socket, unpack
from fluxres.broker.router import Router

_WELCOME_TIMEOUT_S = 5.0
_RETRY_S = 0.25
_LINGER_MS = 500

_log = logging.getLogger("overlay")


class Uplink:
    """Each attachment is a new incarnation, so nothing of an older one is taken for it."""

    def __init__(
        self,
        context: zmq.Context[Any],
        router: Router,
        parent: tuple[int, str],
        on_attach: Callable[[], None],
        on_shutdown: Callable[[], None],
    ) -> None:
        self.ancestors = [parent]  # Ranks and endpoints, nearest first.
        self.link: Link | None = None
        self.attached = asyncio.Event()
        self._context, self._router = context, router
        self._on_attach, self._on_shutdown = on_attach, on_shutdown
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[str] = self._loop.create_future()
        self._incarnation, self._was_attached = 0, False
        self._heard_at = self._loop.time()

    async def run(self) -> None:
        await self._attach(*self.ancestors[0], patient=True)
        while True:
            for rank, endpoint in self.ancestors:
                if await self._attach(rank, endpoint, patient=False):
                    break
            else:
                await asyncio.sleep(_RETRY_S)

    async def _attach(self, rank: int, endpoint: str, *, patient: bool) -> bool:
        """Hold a link until it ends, and say whether there was one. `patient` awaits a start."""
        self._incarnation = max(time.time_ns(), self._incarnation + 1)
        self._ended = self._loop.create_future()
        socket = Socket(self._context, zmq.DEALER, lambda f: self._receive(socket, rank, f[0]))
        socket.zmq.routing_id = b"%d.%d" % (self._router.rank, self._incarnation)
        socket.zmq.reconnect_ivl, socket.zmq.reconnect_ivl_max = 4, 100
        ends = zmq.EVENT_DISCONNECTED | (0 if patient else zmq.EVENT_CONNECT_RETRIED)
        socket.watch(ends, lambda _: self._on_close(socket))
        socket.zmq.connect(endpoint)
        socket.send((Kind.HELLO, PROTOCOL_VERSION))
        try:
            await asyncio.wait([self._ended], timeout=None if patient else _WELCOME_TIMEOUT_S)
            if self.link is None:
                return False
            cause = await self._ended
            _log.info("the link to rank %d ended: %s", rank, cause)
            return True
        finally:
            leaving = self.link is not None and (not self._ended.done() or self._ended.cancelled())
            if leaving:
                socket.send((Kind.GOODBYE, "stopped"))
            socket.close(_LINGER_MS if leaving else 0)
            self.attached.clear()
            if link := self.link:
                self.link = None
                self._router.drop(link, errno.EHOSTUNREACH, f"the link to rank {rank} was lost")

    def _receive(self, socket: Socket, rank: int, frame: bytes) -> None:
        packet, self._heard_at = unpack(frame), self._loop.time()
        if packet[0] == Kind.WELCOME:
            if self._was_attached:
                _log.info("attached again, to rank %d", rank)
            self.ancestors, self._was_attached = list(packet[1]), True
            self.link = Link(rank, self._router, lambda packet: self._send(socket, packet))
            self._router.parent = self.link
            self.attached.set()
            self._on_attach()
        elif packet[0] == Kind.GOODBYE:
            self._end(str(packet[1]))
        elif packet[0] == Kind.SHUTDOWN:
            self._on_shutdown()
        elif self.link:
            self.link.receive(packet)

    def _send(self, socket: Socket, packet: Packet) -> None:
        if not socket.send(packet) and not socket.zmq.closed:
            self._end("its queue is full")

    def _on_close(self, socket: Socket) -> None:
        socket.read()  # What the parent said last still counts.
        self._end("link closed")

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
