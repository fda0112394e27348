"""Links between a job's shells on different machines: ZeroMQ with CURVE, and a key for each job.

ZeroMQ does not say which peer has gone. So each end pings the other, and a link counts as closed
once a send fails. Neither end connects a second time, which would lose messages in silence.
"""

import errno
import ipaddress
import random
import socket
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import zmq
from zmq.utils import z85

from fluxres.shell.channel import Connection, pack, unpacker
from fluxres.shell.loop import Loop
from fluxres.shell.plan import LinkPlan, Message

_PING_S = 1.0
_LINGER_MS = 200
_READS_PER_TURN = 64
_ZAP_ENDPOINT = "inproc://zeromq.zap.01"
_MONITOR_ENDPOINT = "inproc://monitor"
_CONNECT_FAILED = zmq.EVENT_CLOSED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL


class _Socket:
    """A ZeroMQ socket on the loop. Its descriptor signals edges, and a send can swallow one."""

    def __init__(
        self,
        loop: Loop,
        context: "zmq.Context[Any]",
        kind: int,
        on_frames: Callable[[list[bytes]], None],
    ) -> None:
        self.zmq: zmq.Socket[bytes] = context.socket(kind)
        self.zmq.linger, self.zmq.sndhwm = _LINGER_MS, 0  # Credit bounds what is sent.
        self._loop, self._on_frames = loop, on_frames
        loop.watch(self.zmq.fileno(), self.read)
        loop.after(0, self.read)

    def read(self) -> bool:
        """Returns whether more may be waiting."""
        for _ in range(_READS_PER_TURN):
            if self.zmq.closed or not int(self.zmq.get(zmq.EVENTS)) & zmq.POLLIN:
                return False
            self._on_frames(self.zmq.recv_multipart(zmq.DONTWAIT))
        self._loop.after(0, self.read)
        return True

    def send(self, *frames: bytes) -> bool:
        """Returns False if the peer has gone."""
        self._loop.after(0, self.read)
        try:
            self.zmq.send_multipart(frames, zmq.DONTWAIT)
        except zmq.ZMQError:
            return False
        return True

    def close(self) -> None:
        self._loop.cancel(self.read)
        self._loop.watch(self.zmq.fileno())
        self.zmq.close()


class _Peer:
    """A `Connection` over a socket. `route` names the peer on a socket that has many."""

    def __init__(self, link: _Socket, *route: bytes) -> None:
        self.on_message: Callable[[Message], None] = lambda _: None
        self._link, self._route, self._incoming = link, route, unpacker()
        self._is_open = True

    def send(self, *message: object) -> None:
        if self._is_open:
            self._link.send(*self._route, pack(message))

    def receive(self, frames: list[bytes]) -> None:
        self._incoming.feed(frames[-1])
        for message in self._incoming:
            if self._is_open:
                self.on_message(message)

    def ping(self) -> None:
        if self._is_open and not self._link.send(*self._route, b""):
            self.hang_up()

    def hang_up(self) -> None:
        while self._link.read():  # The peer's last messages come first.
            pass
        if self._is_open:
            self._is_open = False
            self.on_message(("closed",))

    def close(self) -> None:
        self._is_open = False


class TcpConnection:
    """A follower's end. Raises OSError if the address cannot be used."""

    def __init__(self, loop: Loop, address: str, public_key: str, secret_key: str) -> None:
        self.on_message: Callable[[Message], None] = lambda _: None
        self._loop, self._context = loop, zmq.Context()
        self._link = _Socket(loop, self._context, zmq.DEALER, self._receive)
        self._peer = _Peer(self._link)
        self._peer.on_message = lambda message: self.on_message(message)  # noqa: PLW0108
        dealer = self._link.zmq
        dealer.reconnect_ivl, dealer.ipv6 = -1, "[" in address
        dealer.curve_serverkey = dealer.curve_publickey = public_key.encode()
        dealer.curve_secretkey = secret_key.encode()
        dealer.monitor(_MONITOR_ENDPOINT, _CONNECT_FAILED)
        self._monitor = _Socket(loop, self._context, zmq.PAIR, lambda _: self._peer.hang_up())
        self._monitor.zmq.connect(_MONITOR_ENDPOINT)
        try:
            dealer.connect(address)
        except zmq.ZMQError as error:
            self.close()
            raise OSError(error.errno, error.strerror) from None
        loop.after(_PING_S, self._ping)

    def _receive(self, frames: list[bytes]) -> None:
        self._peer.receive(frames)

    def _ping(self) -> None:
        self._loop.after(_PING_S, self._ping)
        self._peer.ping()

    def send(self, *message: object) -> None:
        self._peer.send(*message)

    def close(self) -> None:
        self._loop.cancel(self._ping)
        self._peer.close()
        self._link.zmq.monitor(None, 0)
        self._monitor.close()
        self._link.close()
        self._context.term()


class TcpListener:
    """The leader's end. It admits only those who have the job's secret key."""

    def __init__(self, loop: Loop, plan: LinkPlan, on_accept: Callable[[Connection], None]) -> None:
        interface, host = _addresses(plan)
        self._loop, self._on_accept, self._context = loop, on_accept, zmq.Context()
        self._peers: dict[bytes, _Peer] = {}
        public_key, secret_key = zmq.curve_keypair()
        self._admitted = z85.decode(public_key)
        self._zap = _Socket(loop, self._context, zmq.REP, self._authenticate)
        self._zap.zmq.bind(_ZAP_ENDPOINT)
        self._link = _Socket(loop, self._context, zmq.ROUTER, self._receive)
        router = self._link.zmq
        router.router_mandatory, router.ipv6, router.backlog = True, "[" in host, socket.SOMAXCONN
        router.curve_server, router.curve_secretkey, router.zap_domain = True, secret_key, b"job"
        try:
            address = f"tcp://{host}:{_bind(router, interface, plan.ports)}"
        except OSError:
            self.close()
            raise
        self.endpoint: Sequence[str] = address, public_key.decode(), secret_key.decode()
        loop.after(_PING_S, self._ping)

    def _authenticate(self, frames: list[bytes]) -> None:
        """Answers a request of ZeroMQ's authentication protocol (ZAP)."""
        version, request_id, _domain, _address, _identity, *credentials = frames
        is_known = credentials == [b"CURVE", self._admitted]
        self._zap.send(version, request_id, b"200" if is_known else b"400", b"", b"", b"")

    def _receive(self, frames: list[bytes]) -> None:
        if (route := frames[0]) not in self._peers:
            self._peers[route] = _Peer(self._link, route)
            self._on_accept(self._peers[route])
        self._peers[route].receive(frames)

    def _ping(self) -> None:
        self._loop.after(_PING_S, self._ping)
        for peer in list(self._peers.values()):
            peer.ping()

    def close(self) -> None:
        self._loop.cancel(self._ping)
        for peer in self._peers.values():
            peer.close()
        self._link.close()
        self._zap.close()
        self._context.term()


def _addresses(plan: LinkPlan) -> tuple[str, str]:
    """The interface to listen on, and the host by which the other nodes reach it."""
    neighbour = urlsplit(plan.neighbour)
    name = neighbour.hostname or ""
    if plan.bind:
        return plan.bind.removeprefix("tcp://").rpartition(":")[0], _bracketed(name)
    found = socket.getaddrinfo(name, neighbour.port, type=socket.SOCK_DGRAM)
    family, kind, _, _, parent = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    with socket.socket(family, kind) as route:
        route.connect(parent)  # This sends nothing. It only picks the address toward the parent.
        own = route.getsockname()[0]
    if ipaddress.ip_address(own).is_loopback and name not in (parent[0], "localhost"):
        return "*", name  # The parent is on this machine, whose name others resolve differently.
    return _bracketed(own), _bracketed(own)


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _bind(router: "zmq.Socket[bytes]", interface: str, ports: Sequence[int]) -> int:
    choices = range(ports[0], ports[1] + 1) if ports else range(1)
    for port in random.sample(choices, len(choices)):
        try:
            router.bind(f"tcp://{interface}:{port or '*'}")
            return int(router.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        except zmq.ZMQError as error:
            if error.errno != errno.EADDRINUSE:
                raise OSError(error.errno, f"{interface}: {error.strerror}") from None
    raise OSError(errno.EADDRINUSE, "every port of tbon.shell-ports is in use: widen the range")
