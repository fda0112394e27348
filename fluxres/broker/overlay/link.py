"""ZeroMQ sockets on the event loop, and the msgpack packets that brokers send over them."""

import asyncio
import logging
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import msgpack
import zmq

from fluxres.broker.batching import Batcher
from fluxres.broker.overlay.membership import Report
from fluxres.broker.router import Call, Port, Router, Signal, cost
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet
from fluxres.wire.message import EVENT, REQUEST, RESPONSE, ROLE_LOCAL, Message

MAX_QUEUED_PACKETS = 500_000
MAX_PACKET_BYTES = 256 * 2**20

_READS_PER_TURN = 256
# As plain numbers, since pyzmq's flags are slow to combine.
_NOW, _NOW_WITH_MORE, _POLLIN = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE), int(zmq.POLLIN)
_log = logging.getLogger("overlay")

Packet = tuple[Any, ...]


class Kind(IntEnum):
    """A packet is an array: its kind, and then these fields."""

    MESSAGE = 0  # The fields of a Message. The payload stays opaque.
    SIGNAL = 1  # Call id, Signal, amount.
    HEARTBEAT = 2
    HELLO = 3  # The fields of a Hello.
    WELCOME = 4  # The child's ancestors, nearest first, and as in HOSTS. To an APPLY: its place.
    REPORT = 5  # Online, torpid, left.
    GOODBYE = 6  # Why the link ends.
    SHUTDOWN = 7
    REFUSED = 8  # Why the child must not try again.
    APPLY = 9  # The request of `resource.join`, and the fields of a Hello.
    HOSTS = 10  # Every broker's host, now that the instance has grown.
    RESPONSES = 11  # Any number of them, each as the fields of a Message.


def pack_report(report: Report) -> Packet:
    left = {cause: str(ranks) for cause, ranks in report.left.items()}
    return Kind.REPORT, str(report.online), str(report.torpid), left


def unpack_report(packet: Packet) -> Report:
    _, online, torpid, left = packet
    causes = {brief(cause): IdSet.parse(ranks) for cause, ranks in left.items()}
    return Report(IdSet.parse(online), IdSet.parse(torpid), causes)


def _unpack_message(fields: Packet) -> Message:
    """A bad field must fail here, and not once the call is filed or has reached another broker."""
    type_, topic, payload, flags, number, matchtag, routes, userid, rolemask = fields
    if (type_ | flags) >> 8 or (number | matchtag | userid | rolemask) >> 32:
        raise ValueError("a message's number is out of range")
    if not (
        type(topic) is str
        and (payload is None or type(payload) is bytes)
        and (routes is None or (type(routes) is tuple and {*map(type, routes)} <= {str}))
    ):
        raise TypeError("a message's topic, payload or routes have the wrong type")
    rolemask &= ~ROLE_LOCAL  # That marks what a client of this very broker sent.
    return Message(type_, topic, payload, flags, number, matchtag, routes, userid, rolemask)


class Socket:
    """Calls `on_frames` for each message. ZeroMQ's descriptor signals edges, not levels."""

    def __init__(
        self, context: zmq.Context[Any], kind: int, on_frames: Callable[[list[bytes]], None]
    ) -> None:
        self.zmq: zmq.Socket[bytes] = context.socket(kind)
        self.zmq.linger = 0
        self.zmq.sndhwm = MAX_QUEUED_PACKETS
        self.zmq.maxmsgsize = MAX_PACKET_BYTES
        self._on_frames, self._loop = on_frames, asyncio.get_running_loop()
        self._monitor: Socket | None = None
        self._read_due = False  # Whether `read` is running, or will be.
        self._loop.add_reader(self.zmq.fileno(), self.read)
        self._read_soon()

    @property
    def is_closed(self) -> bool:
        return self.zmq.closed

    def watch(self, events: int, on_event: Callable[[int], None]) -> None:
        """Report what happens to this socket's connections."""
        endpoint = f"inproc://monitor.{self._loop.time()}.{id(self)}"
        self.zmq.monitor(endpoint, events)
        self._monitor = Socket(
            self.zmq.context,
            zmq.PAIR,
            lambda frames: on_event(int.from_bytes(frames[0][:2], sys.byteorder)),
        )
        self._monitor.zmq.connect(endpoint)

    def read_events(self) -> None:
        """Read the events that `watch` asked for. They travel apart, so messages can pass them."""
        if self._monitor:
            self._monitor.read()

    def send(self, packet: Packet, peer: bytes | None = None) -> bool:
        """False if the peer is gone, or its queue is full."""
        if self.zmq.closed:
            return False
        try:
            if peer is not None:
                self.zmq.send(peer, _NOW_WITH_MORE)
            self.zmq.send(msgpack.packb(packet), _NOW)
        except zmq.ZMQError:
            return False
        finally:
            if not self._read_due and self._has_input():  # Sending can swallow its edge.
                self._read_soon()
        return True

    def _has_input(self) -> bool:
        return not self.zmq.closed and bool(int(self.zmq.get(zmq.EVENTS)) & _POLLIN)

    def _read_soon(self) -> None:
        self._read_due = True
        self._loop.call_soon(self.read)

    def read(self) -> None:
        """Asks for more only after a message is handled, so that the first does not wait."""
        self._read_due = True
        for _ in range(_READS_PER_TURN):
            try:
                if frames := self._receive():
                    self._on_frames(frames)
            except Exception as error:  # One bad packet must not stop those behind it.
                _log.warning("ignored a packet that could not be handled: %.200r", error)
            if not self._has_input():
                self._read_due = False
                return
        self._read_soon()

    def _receive(self) -> list[bytes]:
        """`recv_multipart` takes twice as long. Empty if there is no message."""
        if self.zmq.closed:
            return []
        try:
            frames = [(frame := self.zmq.recv(_NOW, False)).bytes]
        except zmq.Again:
            return []
        while frame.more:
            frames.append((frame := self.zmq.recv(_NOW, False)).bytes)
        return frames

    def close(self, linger_ms: int = 0) -> None:
        if self.zmq.closed:
            return
        if self._monitor:
            self.zmq.monitor(None, 0)
            self._monitor.close()
        self._loop.remove_reader(self.zmq.fileno())
        self.zmq.close(linger_ms)


def unpack(frame: bytes) -> Packet:
    packet: Packet = msgpack.unpackb(frame, use_list=False)
    return packet


class Link(Port):
    """The router's port to a neighbouring broker."""

    def __init__(self, rank: int, router: Router, transmit: Callable[[Packet], None]) -> None:
        super().__init__(f"rank {rank}")
        self.rank, self._transmit, self._router = rank, transmit, router
        self._responses = Batcher[Message](router, lambda batch: transmit((Kind.RESPONSES, *batch)))

    def send(self, message: Message) -> None:
        if message.type == RESPONSE:
            self._responses.add(message, cost(message))
        else:
            self.transmit((Kind.MESSAGE, *message))

    def transmit(self, packet: Packet) -> None:
        self.flush()
        self._transmit(packet)

    def flush(self) -> None:
        self._responses.flush()

    def signal(self, call: Call, signal: Signal, amount: int) -> None:
        self.transmit((Kind.SIGNAL, call.id, signal, amount))

    def receive(self, packet: Packet) -> None:
        if packet[0] == Kind.SIGNAL:
            self._router.signal(self, packet[1], Signal(packet[2]), int(packet[3]))
        elif packet[0] == Kind.RESPONSES:
            for fields in packet[1:]:
                if (response := _unpack_message(fields)).type == RESPONSE:
                    self._router.respond(self, response)
        elif packet[0] == Kind.MESSAGE:
            message = _unpack_message(packet[1:])
            if message.type == REQUEST:
                self._router.request(self, message)
            elif message.type == RESPONSE:
                self._router.respond(self, message)
            elif message.type == EVENT:
                self._router.publish(self, message)
