"""How a broker opens the sockets to its neighbours. The simulation has a network of its own."""

from collections.abc import Callable
from typing import Protocol

import zmq

from fluxres.broker.overlay import link
from fluxres.broker.overlay.curve import secure_client, secure_server
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.overlay.handshake import HANDSHAKE_FAILED
from fluxres.broker.overlay.link import Packet

OnFrames = Callable[[list[bytes]], None]
OnEvent = Callable[[int], None]  # It gets ZeroMQ's number for what happened to a connection.

_DISCONNECTS = zmq.EVENT_DISCONNECTED | HANDSHAKE_FAILED


class Socket(Protocol):
    """`link.Socket` describes these."""

    @property
    def is_closed(self) -> bool: ...

    def send(self, packet: Packet, peer: bytes | None = None) -> bool: ...

    def read(self) -> None: ...

    def read_events(self) -> None: ...

    def close(self, linger_ms: int = 0) -> None: ...


class Network(Protocol):
    """An endpoint that cannot be used raises OSError."""

    def listen(self, on_frames: OnFrames, on_event: OnEvent) -> Socket:
        """For the children. A message's first frame is the child's routing id."""

    def dial(
        self, peer: Peer, routing_id: bytes, on_frames: OnFrames, on_event: OnEvent, patient: bool
    ) -> Socket:
        """To an ancestor. Unless `patient`, it is an event if nobody listens there."""

    def close(self) -> None:
        """Waits, briefly, until the last packets of the closed sockets have left."""


class ZmqNetwork:
    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints, self._context = endpoints, zmq.Context()
        self._zap_handler: link.Socket | None = None

    def listen(self, on_frames: OnFrames, on_event: OnEvent) -> Socket:
        endpoints, socket = self._endpoints, link.Socket(self._context, zmq.ROUTER, on_frames)
        socket.zmq.router_mandatory = True  # Or else it drops packets in silence.
        socket.zmq.backlog, socket.zmq.ipv6 = 4096, endpoints.ipv6 or "[" in endpoints.bind
        socket.zmq.use_fd = endpoints.bind_fd
        if endpoints.keys:
            self._zap_handler = secure_server(socket.zmq, endpoints.keys)
        socket.watch(_DISCONNECTS, on_event)
        try:
            socket.zmq.bind(endpoints.bind)
        except zmq.ZMQError as error:
            socket.close()
            raise OSError(
                error.errno,
                f"cannot listen on {endpoints.bind}: {zmq.strerror(error.errno or 0)}. Check that "
                "no other broker runs here, and that `bind` names an interface of this machine",
            ) from None
        return socket

    def dial(
        self, peer: Peer, routing_id: bytes, on_frames: OnFrames, on_event: OnEvent, patient: bool
    ) -> Socket:
        socket = link.Socket(self._context, zmq.DEALER, on_frames)
        socket.zmq.routing_id = routing_id
        socket.zmq.ipv6 = self._endpoints.ipv6 or "[" in peer.endpoint
        socket.zmq.reconnect_ivl, socket.zmq.reconnect_ivl_max = 4, 100
        secure_client(socket.zmq, self._endpoints.keys, peer.key)
        socket.watch(_DISCONNECTS | (0 if patient else zmq.EVENT_CONNECT_RETRIED), on_event)
        try:
            socket.zmq.connect(peer.endpoint)
        except zmq.ZMQError as error:
            socket.close()
            text = f"cannot connect to {peer.endpoint}: {zmq.strerror(error.errno or 0)}"
            raise OSError(error.errno, f"{text}. Correct rank {peer.rank}'s `connect`") from None
        return socket

    def close(self) -> None:
        if self._zap_handler:
            self._zap_handler.close()
        self._context.term()
