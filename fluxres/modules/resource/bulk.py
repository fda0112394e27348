"""Large answers cross the tree by digest, through the content module."""

import asyncio
import contextlib
import errno
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

import msgpack
from msgspec.structs import replace

from fluxres.broker.module import Context, Request
from fluxres.broker.moduleclient import ModuleClient
from fluxres.wire import typed
from fluxres.wire.message import Json, json_payload

_MAX_INLINE_BYTES = 16 * 2**10


class Response(NamedTuple):
    """A JSON object, one member of which is encoded already and may be large."""

    head: Json
    key: str
    body: bytes

    @classmethod
    def of(cls, response: typed.Struct, key: str, body: bytes) -> "Response":
        """`body` takes the place of the response's field `key`."""
        head = typed.to_json(replace(response, **{key: {}}))
        head.pop(key, None)
        return cls(head, key, body)

    def encode(self) -> bytes:
        head = json_payload(self.head | {self.key: 0}) or b""
        return b"".join([head.removesuffix(b"0}\0"), self.body, b"}\0"])


@contextlib.asynccontextmanager
async def held(client: ModuleClient, rank: int, blob: bytes) -> AsyncIterator[str]:
    """The blob's digest. Within the block, others can fetch it from this rank."""
    async with client.stream("content.hold", blob, rank=rank) as responses:
        yield (await anext(responses)).json()["digest"]


async def keep(context: Context, blob: bytes) -> "tuple[str, asyncio.Task[None]]":
    """Hold the blob for as long as the task runs, which is until either module is unloaded."""
    digest: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        try:
            async with context.client.stream("content.hold", blob, rank=context.rank) as responses:
                async for response in responses:
                    if not digest.done():
                        digest.set_result(response.json()["digest"])
        except OSError as error:
            if not digest.done():
                digest.set_exception(error)

    task = context.spawn(hold())
    return await digest, task


async def fetch(client: ModuleClient, rank: int, holders: dict[str, int]) -> dict[str, bytes | str]:
    """Each digest's blob, or why it cannot be had."""
    async with client.stream("content.fetch", {"blobs": holders}, rank=rank) as responses:
        return dict([msgpack.unpackb(response.payload or b"") async for response in responses])


async def by_digest(
    client: ModuleClient, responses: AsyncGenerator[Response, None]
) -> AsyncGenerator[bytes, None]:
    """Rank 0's side. The stream is in lockstep, so each blob is held until it has been fetched."""
    async with contextlib.aclosing(responses):
        async for head, key, body in responses:
            if len(body) <= _MAX_INLINE_BYTES:
                yield msgpack.packb([head, key, body])
            else:
                async with held(client, 0, body) as digest:
                    yield msgpack.packb([head, key, digest])


async def relay(client: ModuleClient, rank: int, request: Request) -> AsyncGenerator[bytes, None]:
    """The side of the client's own broker, which puts the responses together again."""
    topic, payload = f"{request.message.topic}-by-digest", request.message.payload
    async with client.stream(topic, payload, rank=0) as responses:
        async for response in responses:
            head, key, body = msgpack.unpackb(response.payload or b"")
            if isinstance(body, str):
                body = (await fetch(client, rank, {body: 0}))[body]
            if isinstance(body, str):
                raise OSError(errno.EHOSTUNREACH, body)
            yield Response(head, key, body).encode()
