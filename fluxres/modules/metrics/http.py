"""As much HTTP as a scrape needs, with a bound on all that a client can make the broker spend.

prometheus-client's own server gives each connection a thread, with no limit of number or time.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from fluxres.broker.module import Context
from fluxres.model.errors import InputError, describe

MAX_CONNECTIONS = 32
MAX_HEAD_BYTES = 16 * 1024
CONNECTION_S = 10.0

_MAX_REUSE_S = 5.0
_CHUNK_BYTES = 2**16


class Server:
    def __init__(self, context: Context, page: Callable[[], Awaitable[bytes]]) -> None:
        self._spawn, self._page = context.spawn, page
        self._answering: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}  # The oldest first.
        self._making: asyncio.Task[tuple[HTTPStatus, bytes]] | None = None
        self._good_until = 0.0

    async def listen(self, host: str, port: int) -> None:
        try:
            self._server = await asyncio.start_server(
                self._accept, host, port, limit=MAX_HEAD_BYTES, backlog=MAX_CONNECTIONS
            )
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise InputError(
                f"metrics.listen: cannot listen on {_address(host, port)}: {cause}. "
                "Name a free port, and an address of this machine"
            ) from None

    @property
    def urls(self) -> list[str]:
        return [f"http://{_address(*s.getsockname()[:2])}/metrics" for s in self._server.sockets]

    def close(self) -> None:
        self._server.close()
        for writer in list(self._answering):
            self._hang_up(writer)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The oldest connection makes room, so that idle ones cannot keep Prometheus out."""
        if len(self._answering) >= MAX_CONNECTIONS:
            self._hang_up(next(iter(self._answering)))
        task = self._answering[writer] = self._spawn(self._answer(reader, writer))
        task.add_done_callback(lambda _: self._hang_up(writer))

    def _hang_up(self, writer: asyncio.StreamWriter) -> None:
        if task := self._answering.pop(writer, None):
            task.cancel()
            writer.transport.abort()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(CONNECTION_S):
                head = await reader.readuntil(b"\r\n\r\n")
                method, _, rest = head.partition(b" ")
                status, body = await self._response(method, rest.partition(b" ")[0])
                writer.transport.set_write_buffer_limits(0)  # A drain then leaves nothing behind.
                writer.write(
                    f"HTTP/1.1 {status.value} {status.phrase}\r\n"
                    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                    f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
                )
                await writer.drain()
                for at in range(0, 0 if method == b"HEAD" else len(body), _CHUNK_BYTES):
                    writer.write(body[at : at + _CHUNK_BYTES])
                    await writer.drain()

    async def _response(self, method: bytes, target: bytes) -> tuple[HTTPStatus, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.NOT_IMPLEMENTED, b"use GET\n"
        if target.partition(b"?")[0].rstrip(b"/") != b"/metrics":
            return HTTPStatus.NOT_FOUND, b"the metrics are at /metrics\n"
        if self._making is None or (self._making.done() and time.monotonic() > self._good_until):
            self._making = self._spawn(self._make())
        return await asyncio.shield(self._making)

    async def _make(self) -> tuple[HTTPStatus, bytes]:
        """Scrapes share a page for nine times as long as it took, so a flood of them is cheap."""
        began = time.process_time()
        try:
            return HTTPStatus.OK, await self._page()
        except OSError as error:
            cause = describe(error) or "timed out"
            return HTTPStatus.SERVICE_UNAVAILABLE, f"no metrics just now: {cause}\n".encode()
        finally:
            cost_s = time.process_time() - began
            self._good_until = time.monotonic() + min(9 * cost_s, _MAX_REUSE_S)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
