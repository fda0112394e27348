"""The port through which a module makes requests of its own."""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fluxres.broker.router import Port, Router, Signal, call_id, cost
from fluxres.wire.message import (
    ANY_RANK,
    REQUEST,
    ROLE_OWNER,
    STREAMING,
    Json,
    Message,
    json_payload,
)


class Caller(Port):
    """A payload is a dict, sent as JSON, or bytes, sent as they are. Errors raise OSError."""

    def __init__(self, name: str, router: Router) -> None:
        super().__init__(name)
        self._router = router
        self._inboxes: dict[str, asyncio.Queue[Message]] = {}  # Credit bounds each.

    def send(self, message: Message) -> None:
        if inbox := self._inboxes.get(call_id(message)):
            inbox.put_nowait(message)

    async def rpc(
        self, topic: str, payload: Json | bytes | None = None, *, rank: int = ANY_RANK
    ) -> Json:
        async with aclosing(self._responses(topic, payload, rank, 0)) as responses:
            return (await anext(responses)).json()

    def stream(
        self, topic: str, payload: Json | bytes | None = None, *, rank: int = ANY_RANK
    ) -> aclosing[AsyncGenerator[Message, None]]:
        """`async with caller.stream(...) as responses`. Leaving the block cancels the request."""
        return aclosing(self._responses(topic, payload, rank, STREAMING))

    async def _responses(
        self, topic: str, payload: Json | bytes | None, rank: int, flags: int
    ) -> AsyncGenerator[Message, None]:
        body = payload if isinstance(payload, bytes) else json_payload(payload)
        request = Message(REQUEST, topic, body, flags, rank, 0, (), os.getuid(), ROLE_OWNER)
        request = self._router.stamp(self, request)
        id_ = call_id(request)
        request = request._replace(matchtag=int(id_.rpartition(".")[2]) % 2**32)
        inbox = self._inboxes[id_] = asyncio.Queue()
        try:
            self._router.request(self, request)
            while not (response := await inbox.get()).number:
                yield response
                self._router.signal(self, id_, Signal.CREDIT, cost(response))
            if response.number != errno.ENODATA or not flags & STREAMING:
                raise response.error()
        finally:
            del self._inboxes[id_]
            self._router.signal(self, id_, Signal.CANCEL)
