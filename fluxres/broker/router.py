"""Routing of requests, responses and events (RFC 3). No I/O.

Every broker on a request's way files it as a `Call` between two ports, under an id that the
first broker gave it. Responses, cancellation and credit follow those entries, so when a port is
lost, everything that crossed it can be failed or cancelled.
"""

import errno
from collections.abc import Callable
from enum import IntEnum

from fluxres.wire.framing import MAX_ROUTES
from fluxres.wire.message import ANY_RANK, NORESPONSE, UPSTREAM, Message

STREAM_WINDOW_BYTES = 64 * 2**10
"""How far a stream's producer may run ahead of its reader."""

MAX_CALLS_PER_PORT = 250_000


def cost(response: Message) -> int:
    """How much of a stream's credit a response uses."""
    return 128 + len(response.payload or b"")


class Signal(IntEnum):
    """What a caller may say about its open call."""

    CANCEL = 1  # End it, with a last response.
    ABANDON = 2  # The caller is gone: end it in silence. The amount is 1 if it has hung up.
    CREDIT = 3  # The caller has taken this many more bytes.


class Port:
    """Whatever messages come from and go to: a client, a module, or another broker."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.asking: dict[str, Call] = {}
        self.answering: dict[str, Call] = {}

    def send(self, message: Message) -> None:
        raise NotImplementedError

    def signal(self, call: "Call", signal: Signal, amount: int) -> None:
        raise NotImplementedError

    def defers(self, topic: str) -> bool:
        """Whether this service leaves `topic` to its namesake on rank 0."""
        return False


class Call:
    __slots__ = ("header", "id", "source", "target")

    def __init__(self, request: Message, source: Port, target: Port) -> None:
        self.id = call_id(request)
        self.header, self.source, self.target = request.without_payload(), source, target


def call_id(message: Message) -> str:
    """A request's routes are its sender, its id, and then each rank that it has passed."""
    return message.routes[1] if message.routes and len(message.routes) > 1 else ""


class Router:
    def __init__(self, rank: int, child_toward: Callable[[int], Port | None]) -> None:
        self.rank = rank
        self.parent: Port | None = None
        self.children: list[Port] = []
        self.services: dict[str, Port] = {}
        self.subscriptions: dict[Port, list[str]] = {}
        # RFC 27's requests have no matchtag and may get many responses, so they are not calls.
        self.mailboxes: dict[str, Callable[[Port, Message], None]] = {}  # By sender.
        self.sent_at = 0.0  # When any port last sent, which tells them all of a burst.
        self._child_toward = child_toward
        self._calls_made = 0
        self._events_published = 0

    def stamp(self, source: Port, request: Message) -> Message:
        """Give a request that starts on this broker its sender and id."""
        self._calls_made += 1
        return request.via((source.name, f"{source.name}.{self._calls_made}"))

    def request(self, source: Port, request: Message) -> None:
        request = request.via((*(request.routes or ()), str(self.rank)))
        try:
            target, request = self._route(source, request)
            if (id_ := call_id(request)) in source.asking or id_ in target.answering:
                raise OSError(errno.EPROTO, "another open request has this one's id")
        except OSError as error:
            if not request.flags & NORESPONSE:
                source.send(request.refuse(error.errno or 0, error.strerror or ""))
            return
        if not request.flags & NORESPONSE:
            call = Call(request, source, target)
            source.asking[call.id] = target.answering[call.id] = call
        target.send(request)

    def _route(self, source: Port, request: Message) -> tuple[Port, Message]:
        if len(source.asking) >= MAX_CALLS_PER_PORT:
            text = (
                f"{MAX_CALLS_PER_PORT} requests are open on this connection: wait for some to end"
            )
            raise OSError(errno.EAGAIN, text)
        if len(request.routes or ()) >= MAX_ROUTES:
            raise OSError(errno.EHOSTUNREACH, f"the request crossed {MAX_ROUTES} brokers")
        rank, upstream = request.number, request.flags & UPSTREAM
        by_rank = rank != ANY_RANK and not upstream
        if by_rank and rank != self.rank:
            if child := self._child_toward(rank):
                return child, request
            if self.rank == 0 or source is self.parent:
                raise OSError(
                    errno.EHOSTUNREACH, f"rank {rank} is offline, or there is no such rank"
                )
            return self._upward(), request
        service = None if upstream and rank == self.rank else self.services.get(request.service)
        if service and service.defers(request.topic):
            return self._upward(), request._replace(number=0, flags=request.flags & ~UPSTREAM)
        if service:
            return service, request
        if by_rank or self.rank == 0:
            raise OSError(errno.ENOSYS, f"no service matching {request.topic} is registered")
        return self._upward(), request

    def _upward(self) -> Port:
        if self.parent is None:
            raise OSError(errno.EHOSTUNREACH, f"rank {self.rank} has no link to its parent")
        return self.parent

    def respond(self, target: Port, response: Message) -> None:
        """Pass on a response. One to a call that is over, or is not `target`'s, is dropped."""
        if call := target.answering.get(call_id(response)):
            if response.is_last:
                self._forget(call)
            call.source.send(response)
        elif response.routes and (mailbox := self.mailboxes.get(response.routes[0])):
            mailbox(target, response)

    def signal(self, source: Port, id_: str, signal: Signal, amount: int = 0) -> None:
        if call := source.asking.get(id_):
            if signal is Signal.ABANDON:
                self._forget(call)
            call.target.signal(call, signal, amount)

    def drop(self, port: Port, errnum: int, why: str, *, has_hung_up: bool = False) -> None:
        """The port is gone: fail what it had to answer, and abandon what it had asked.

        `has_hung_up` is for a client that closed its socket, or died, and was not just cut off.
        """
        if port is self.parent:
            self.parent = None
        self.children = [child for child in self.children if child is not port]
        self.services = {name: p for name, p in self.services.items() if p is not port}
        self.subscriptions.pop(port, None)
        for id_ in list(port.asking):
            self.signal(port, id_, Signal.ABANDON, int(has_hung_up))
        for call in list(port.answering.values()):
            self.respond(port, call.header.refuse(errnum, why))

    def _forget(self, call: Call) -> None:
        del call.source.asking[call.id], call.target.answering[call.id]

    def publish(self, source: Port | None, event: Message) -> None:
        """Events go up to rank 0, which numbers them, and from there down to every broker."""
        if self.rank == 0:
            self._events_published += 1
            event = event._replace(number=self._events_published % 2**32, routes=())
        elif source is None or source is not self.parent:
            if self.parent:
                self.parent.send(event)
            return
        subscribers = [
            port
            for port, prefixes in self.subscriptions.items()
            if event.topic.startswith(tuple(prefixes))
        ]
        for port in self.children + subscribers:
            port.send(event)
