"""The blocking client."""

import _socket  # `socket` only adds names to it, and takes 3 ms to import.
import contextlib
import errno
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from fluxres.client.session import (
    CONNECT_TIMEOUT_S,
    Inbox,
    Notice,
    Session,
    check_greeting,
    checked,
    encode_request,
    is_over,
    socket_path,
    timed_out,
    unreachable,
)
from fluxres.wire.message import Json, Message

if TYPE_CHECKING:
    from fluxres.wire.typed import Rpc

R = TypeVar("R")

_MAX_WAIT_S = 86400.0  # A socket's time-out cannot be infinite.


class Connection:
    """One socket to a broker. It reads only while a caller waits for a message."""

    def __init__(self, path: str) -> None:
        self.session = Session()
        self._socket = _socket.socket(_socket.AF_UNIX)
        try:
            self._socket.connect(path)
            self._socket.settimeout(CONNECT_TIMEOUT_S)
            check_greeting(self._socket.recv(1))
        except OSError as error:
            self._socket.close()
            raise unreachable(path, error) from None

    def request(
        self, topic: str, payload: bytes | None, rank: int | None, *, streaming: bool = False
    ) -> Inbox:
        inbox, frame = self.session.request(topic, payload, rank, streaming=streaming)
        self.send(frame)
        return inbox

    def ask(
        self, topic: str, payload: bytes | None, rank: int | None, timeout_s: float | None
    ) -> Message:
        inbox = self.request(topic, payload, rank)
        try:
            return checked(self.receive(inbox, timeout_s))
        finally:
            self.abandon(inbox)

    def send(self, frame: bytes) -> None:
        self._set_timeout(None)
        try:
            self._socket.sendall(frame, _socket.MSG_NOSIGNAL)
        except ConnectionError:
            self.session.fail()
            self.session.check()

    def receive(self, inbox: Inbox, timeout_s: float | None) -> Message:
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while not inbox.messages:
            self.session.check()
            left_s = max(deadline - time.monotonic(), 1e-6)
            self._set_timeout(None if timeout_s is None else min(left_s, _MAX_WAIT_S))
            self._read()
            if not inbox.messages and not self.session.failure and time.monotonic() >= deadline:
                raise timed_out(inbox, timeout_s)
        return self.session.take(inbox)

    def _set_timeout(self, timeout_s: float | None) -> None:
        if self._socket.gettimeout() != timeout_s:  # Setting it is a system call.
            self._socket.settimeout(timeout_s)

    def _read(self) -> None:
        try:
            data = self._socket.recv(2**16)
        except TimeoutError:
            return
        except ConnectionError:
            data = b""
        if data:
            self.session.feed(data)
        else:
            self.session.fail()

    def abandon(self, inbox: Inbox) -> None:
        if cancel := self.session.abandon(inbox):
            with contextlib.suppress(ConnectionError):
                self.send(cancel)

    def close(self) -> None:
        self.session.fail(OSError(errno.EBADF, "this client was closed"))
        self._socket.close()


class Client:
    """A connection to a broker, for one thread. Failures raise OSError with the broker's errno."""

    def __init__(self, uri: str | None = None) -> None:
        """Connect to `uri`, by default $FLUXRES_URI."""
        path = socket_path(uri)
        self.uri, self._connection = f"local://{path}", Connection(path)

    def reconnect_if_lost(self) -> None:
        """Connect again if the broker has hung up. Older streams and subscriptions stay lost."""
        if (failure := self._connection.session.failure) and failure.errno == errno.ECONNRESET:
            self._connection.close()
            self._connection = Connection(socket_path(self.uri))

    def rpc(
        self,
        topic: str,
        payload: Json | None = None,
        *,
        rank: int | None = None,
        timeout_s: float | None = None,
    ) -> Json:
        """Send a request and wait for its response. Without `rank`, the nearest service answers."""
        return self._connection.ask(*encode_request(topic, payload), rank, timeout_s).json()

    def call(
        self, request: "Rpc[R]", *, rank: int | None = None, timeout_s: float | None = None
    ) -> R:
        """`rpc`, for a request of `fluxres.messages`."""
        return request.decode_response(self._connection.ask(*request.encode(), rank, timeout_s))

    def stream(
        self, topic: str, payload: Json | None = None, *, rank: int | None = None
    ) -> "Stream[Json]":
        """Send a streaming request."""
        inbox = self._connection.request(*encode_request(topic, payload), rank, streaming=True)
        return Stream(self._connection, inbox, Message.json)

    def call_stream(self, request: "Rpc[R]", *, rank: int | None = None) -> "Stream[R]":
        """`stream`, for a request of `fluxres.messages`."""
        inbox = self._connection.request(*request.encode(), rank, streaming=True)
        return Stream(self._connection, inbox, request.decode_response)

    def rpc_raw(self, topic: str, payload: bytes, *, rank: int | None = None) -> None:
        """`rpc`, for a request whose payload is not JSON and whose response has none."""
        self._connection.ask(topic, payload, rank, None)

    def stream_raw(self, topic: str, payload: Json, *, rank: int | None = None) -> "Stream[bytes]":
        """`stream`, for responses that are not JSON."""
        inbox = self._connection.request(*encode_request(topic, payload), rank, streaming=True)
        return Stream(self._connection, inbox, lambda response: response.payload or b"")

    def attribute(self, name: str, *, rank: int | None = None) -> str:
        return str(self.rpc("attr.get", {"name": name}, rank=rank)["value"])

    def publish(self, topic: str, payload: Json | None = None) -> None:
        self._connection.send(self._connection.session.event(topic, payload))

    def subscribe(self, prefix: str) -> None:
        """Have `next_event` return the events whose topic begins with `prefix`."""
        self.rpc("event.subscribe", {"topic": prefix})

    def next_event(self, timeout_s: float | None = None) -> Notice:
        event = self._connection.receive(self._connection.session.events, timeout_s)
        return Notice(event.topic, event.json(), event.number)

    def close(self) -> None:
        """Hang up, which cancels every open request."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Stream(Generic[R]):
    """The responses to a streaming request. Iteration ends with the stream; errors raise."""

    def __init__(
        self, connection: Connection, inbox: Inbox, decode: Callable[[Message], R]
    ) -> None:
        self._connection, self._inbox, self._decode = connection, inbox, decode

    def next(self, timeout_s: float | None = None) -> R | None:
        """The next response, or None at the end. After a TimeoutError the stream is still open."""
        if is_over(self._inbox):
            return None
        response = self._connection.receive(self._inbox, timeout_s)
        return None if response.number == errno.ENODATA else self._decode(checked(response))

    def cancel(self) -> None:
        self._connection.abandon(self._inbox)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> R:
        if (response := self.next()) is None:
            raise StopIteration
        return response

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
