"""The asyncio client."""

import asyncio
import contextlib
import errno
import socket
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

_READ_AHEAD_BYTES = 2**16
_NO_TIMEOUT = contextlib.nullcontext()


class Connection(asyncio.BufferedProtocol):
    """Reads only while somebody waits or little lies unread, so a slow reader slows the sender."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.session = Session()
        self._waiters: dict[Inbox, list[asyncio.Future[None]]] = {}
        self._received = bytearray(_READ_AHEAD_BYTES)  # Or each read would map fresh memory.

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._received

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._received[:nbytes]))

    def data_received(self, data: bytes) -> None:
        for inbox in self.session.feed(data):
            self._wake(inbox)
        if self.session.failure:
            self.transport.abort()
        elif self.session.unread_bytes > _READ_AHEAD_BYTES and not self._waiters:
            self.transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.session.fail()
        for inbox in list(self._waiters):
            self._wake(inbox)

    def _wake(self, inbox: Inbox) -> None:
        for waiter in self._waiters.pop(inbox, ()):
            if not waiter.done():
                waiter.set_result(None)

    async def wait(self, inbox: Inbox, timeout_s: float | None) -> None:
        """Return once the inbox has a message, or never will."""
        try:
            async with _NO_TIMEOUT if timeout_s is None else asyncio.timeout(timeout_s):
                while not inbox.messages and not is_over(inbox):
                    self.session.check()
                    await self._wait_once(inbox)
        except TimeoutError:
            raise timed_out(inbox, timeout_s) from None

    async def _wait_once(self, inbox: Inbox) -> None:
        waiter = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(inbox, [])
        waiters.append(waiter)
        self.transport.resume_reading()
        try:
            await waiter
        finally:
            waiters.remove(waiter)
            if not waiters and self._waiters.get(inbox) is waiters:
                del self._waiters[inbox]

    async def receive(self, inbox: Inbox, timeout_s: float | None = None) -> Message:
        await self.wait(inbox, timeout_s)
        return self.session.take(inbox)

    def abandon(self, inbox: Inbox) -> None:
        if cancel := self.session.abandon(inbox):
            self.transport.write(cancel)
        self._wake(inbox)


class AsyncClient:
    """A connection to a broker that many tasks may share: `async with AsyncClient() as client`.

    Its methods are those of `Client`. Cancelling a task that waits in `rpc` cancels the request.
    """

    def __init__(self, uri: str | None = None) -> None:
        self._path = socket_path(uri)
        self._open: Connection | None = None

    async def connect(self) -> Self:
        loop, sock = asyncio.get_running_loop(), socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(CONNECT_TIMEOUT_S)
            sock.connect(self._path)  # Local, so this does not wait.
            sock.setblocking(False)
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                check_greeting(await loop.sock_recv(sock, 1))
            transport, connection = await loop.create_unix_connection(Connection, sock=sock)
        except OSError as error:
            raise unreachable(self._path, error) from None
        else:
            connection.transport, self._open = transport, connection
        finally:
            if self._open is None:
                sock.close()
        return self

    @property
    def _connection(self) -> Connection:
        if self._open is None:
            raise OSError(errno.ENOTCONN, "not connected: use 'async with', or await connect()")
        return self._open

    async def rpc(
        self,
        topic: str,
        payload: Json | None = None,
        *,
        rank: int | None = None,
        timeout_s: float | None = None,
    ) -> Json:
        return (await self._rpc(*encode_request(topic, payload), rank, timeout_s)).json()

    async def call(
        self, request: "Rpc[R]", *, rank: int | None = None, timeout_s: float | None = None
    ) -> R:
        return request.decode_response(await self._rpc(*request.encode(), rank, timeout_s))

    async def _rpc(
        self, topic: str, payload: bytes | None, rank: int | None, timeout_s: float | None
    ) -> Message:
        connection = self._connection
        inbox, frame = connection.session.request(topic, payload, rank)
        connection.transport.write(frame)
        try:
            return checked(await connection.receive(inbox, timeout_s))
        finally:
            connection.abandon(inbox)

    def stream(
        self, topic: str, payload: Json | None = None, *, rank: int | None = None
    ) -> "AsyncStream[Json]":
        inbox = self._open_stream(*encode_request(topic, payload), rank)
        return AsyncStream(self._connection, inbox, Message.json)

    def call_stream(self, request: "Rpc[R]", *, rank: int | None = None) -> "AsyncStream[R]":
        inbox = self._open_stream(*request.encode(), rank)
        return AsyncStream(self._connection, inbox, request.decode_response)

    def _open_stream(self, topic: str, payload: bytes | None, rank: int | None) -> Inbox:
        inbox, frame = self._connection.session.request(topic, payload, rank, streaming=True)
        self._connection.transport.write(frame)
        return inbox

    async def attribute(self, name: str, *, rank: int | None = None) -> str:
        return str((await self.rpc("attr.get", {"name": name}, rank=rank))["value"])

    def publish(self, topic: str, payload: Json | None = None) -> None:
        self._connection.transport.write(self._connection.session.event(topic, payload))

    async def subscribe(self, prefix: str) -> None:
        await self.rpc("event.subscribe", {"topic": prefix})

    async def next_event(self, timeout_s: float | None = None) -> Notice:
        event = await self._connection.receive(self._connection.session.events, timeout_s)
        return Notice(event.topic, event.json(), event.number)

    def close(self) -> None:
        if self._open:
            self._open.session.fail(OSError(errno.EBADF, "this client was closed"))
            self._open.transport.close()

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        self.close()


class AsyncStream(Generic[R]):
    """`Stream`, for `async for` and `async with`."""

    def __init__(
        self, connection: Connection, inbox: Inbox, decode: Callable[[Message], R]
    ) -> None:
        self._connection, self._inbox, self._decode = connection, inbox, decode

    @property
    def matchtag(self) -> int:
        """The number by which later requests of this client name the stream."""
        return self._inbox.request.matchtag if self._inbox.request else 0

    async def next(self, timeout_s: float | None = None) -> R | None:
        await self._connection.wait(self._inbox, timeout_s)
        if is_over(self._inbox):
            return None
        response = self._connection.session.take(self._inbox)
        return None if response.number == errno.ENODATA else self._decode(checked(response))

    def cancel(self) -> None:
        self._connection.abandon(self._inbox)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> R:
        if (response := await self.next()) is None:
            raise StopAsyncIteration
        return response

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
