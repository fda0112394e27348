"""ZeroMQ's DEALER and ROUTER over tcp: a connection keeps order, and stalls or breaks."""

import asyncio
from collections import deque

import msgpack
import zmq

_RECONNECT_S = 0.1
_CLOSE = None  # In place of a frame.


class Network:
    def __init__(self, world):
        self.world = world
        self.listeners = {}  # By rank.
        self.connections = []
        self.partitions = []  # Each is the set of ranks on one side.
        self.unpowered = set()  # A machine that is off does not even refuse.
        self.slowest_s = 0.002

    def delay(self):
        return self.world.span(0.0001, self.slowest_s)

    def reaches(self, one, other):
        return not (
            one in self.unpowered
            or other in self.unpowered
            or any((one in side) != (other in side) for side in self.partitions)
        )

    def retransmit(self):
        self.connections = [c for c in self.connections if c.up.is_open or c.down.is_open]
        for connection in self.connections:
            connection.up.flush()
            connection.down.flush()


class Connection:
    def __init__(self, network, dealer, router):
        self.network, self.dealer, self.router, self.stalls = network, dealer, router, 0
        self.up, self.down = Pipe(self, router), Pipe(self, dealer)

    def __str__(self):
        return f"the connection from rank {self.dealer.rank} to rank {self.router.rank}"

    @property
    def flows(self):
        return not self.stalls and self.network.reaches(self.dealer.rank, self.router.rank)

    def reset(self):
        """What is on its way is lost. Each end finds out in its own time."""
        for pipe in (self.up, self.down):
            pipe.frames.clear()
            pipe.is_closing = False
            pipe.put(_CLOSE)


class Pipe:
    """One direction of a connection."""

    def __init__(self, connection, receiver):
        self.frames, self.is_open, self.is_closing = deque(), True, False
        self._connection, self._receiver, self._is_due = connection, receiver, False

    def put(self, frame):
        if self.is_open and not self.is_closing:
            self.is_closing = frame is _CLOSE
            network = self._connection.network
            self.frames.append((network.world.now + network.delay(), frame))
            self.flush()

    def flush(self):
        if self.frames and not self._is_due:
            self._is_due = True
            self._connection.network.world.outside.call_at(self.frames[0][0], self._arrive)

    def _arrive(self):
        self._is_due, connection, receiver = False, self._connection, self._receiver
        if not connection.flows:
            return
        while self.frames and self.frames[0][0] <= connection.network.world.now:
            _, frame = self.frames.popleft()
            self.is_open = frame is not _CLOSE
            if receiver.is_closed:
                (connection.down if self is connection.up else connection.up).put(_CLOSE)
            else:
                receiver.process.call_soon(receiver.take, connection, frame)
        self.flush()


class Adapter:
    """One broker's `fluxres.broker.overlay.network.Network`."""

    def __init__(self, network, rank):
        self._network, self._rank = network, rank

    def listen(self, on_frames, on_event):
        socket = Socket(self._network, self._rank, b"", on_frames, on_event)
        self._network.listeners[self._rank] = socket
        return socket

    def dial(self, peer, routing_id, on_frames, on_event, patient):
        socket = Socket(self._network, self._rank, routing_id, on_frames, on_event)
        self._network.world.after(self._network.delay(), socket.dial, peer.rank, patient)
        return socket

    def close(self):
        pass


class Socket:
    """A DEALER if it has a routing id, and otherwise a ROUTER."""

    def __init__(self, network, rank, routing_id, on_frames, on_event):
        self.process, self.rank, self.routing_id = asyncio.get_running_loop(), rank, routing_id
        self.is_closed, self._is_router = False, not routing_id
        self._network, self._on_frames, self._on_event = network, on_frames, on_event
        self._pipes = {}  # By the peer's routing id; a DEALER has one, under None.
        self._unsent = []
        self.process.at_exit.append(self.close)

    def _report(self, event):
        if not self.is_closed:
            self._on_event(event)

    def dial(self, rank, patient):
        network = self._network
        if self.is_closed:
            return
        router = network.listeners.get(rank)
        if not network.reaches(self.rank, rank):
            network.world.after(1.0, self.dial, rank, patient)
        elif router is None or router.is_closed:
            if not patient:
                self.process.call_soon(self._report, zmq.EVENT_CONNECT_RETRIED)
            network.world.after(_RECONNECT_S, self.dial, rank, patient)
        else:
            network.connections.append(connection := Connection(network, self, router))
            self._pipes[None], router._pipes[self.routing_id] = connection.up, connection.down
            for frame in self._unsent:
                connection.up.put(frame)

    def send(self, packet, peer=None):
        if self.is_closed or (self._is_router and peer not in self._pipes):
            return False
        if pipe := self._pipes.get(peer):
            pipe.put(msgpack.packb(packet))
        else:
            self._unsent.append(msgpack.packb(packet))
        return True

    def take(self, connection, frame):
        peer = connection.dealer.routing_id if self._is_router else None
        if frame is _CLOSE:
            if pipe := self._pipes.pop(peer, None):
                pipe.put(_CLOSE)
            self._report(zmq.EVENT_DISCONNECTED)
        elif not self.is_closed:
            self._on_frames([peer, frame] if peer else [frame])

    def read(self):
        """Frames are handed over as they arrive, so none is ever left to read."""

    def read_events(self):
        """So are events."""

    def close(self, linger_ms=0):
        if not self.is_closed:
            self.is_closed = True
            if self.rank not in self._network.unpowered:
                for pipe in self._pipes.values():
                    pipe.put(_CLOSE)
