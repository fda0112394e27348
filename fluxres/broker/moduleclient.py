"""The client through which a module makes requests of its own."""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from fluxres.broker.router import Port, Router, Signal, call_id, cost
from fluxres.wire import strict
from fluxres.wire.message import (
    ANY_RANK,
    EVENT,
    NORESPONSE,
    REQUEST,
    ROLE_OWNER,
    STREAMING,
    Json,
    Message,
    json_payload,
)
from fluxres.wire.typed import Rpc

R = TypeVar("R")


class ModuleClient(Port):
    """Its requests are the instance owner's. An error response raises OSError."""

    def __init__(self, name: str, router: Router) -> None:
        super().__init__(name)
        self._router = router
        self._inboxes: dict[str, asyncio.Queue[Message]] = {}  # Credit bounds each.

    async def call(self, request: Rpc[R], *, rank: int = ANY_RANK) -> R:
        message = self._request(*request.encode(), rank, 0)
        async with self._responses(message, request.decode_response) as responses:
            return await anext(responses)

    def call_stream(
        self, request: Rpc[R], *, rank: int = ANY_RANK
    ) -> aclosing[AsyncGenerator[R, None]]:
        """`async with client.call_stream(...) as responses`. Leaving the block cancels it."""
        message = self._request(*request.encode(), rank, STREAMING)
        return self._responses(message, request.decode_response)

    def notify(self, request: Rpc[Any], *, rank: int = ANY_RANK) -> None:
        """Send a request that gets no response, not even an error."""
        self._router.request(self, self._request(*request.encode(), rank, NORESPONSE))

    async def rpc(
        self, topic: str, payload: Json | bytes | None = None, *, rank: int = ANY_RANK
    ) -> Json:
        """`call`, untyped. A dict is sent as JSON, and bytes as they are."""
        message = self._request(*_encode(topic, payload), rank, 0)
        async with self._responses(message, Message.json) as responses:
            return await anext(responses)

    def stream(
        self, topic: str, payload: Json | bytes | None = None, *, rank: int = ANY_RANK
    ) -> aclosing[AsyncGenerator[Message, None]]:
        """`call_stream`, untyped."""
        message = self._request(*_encode(topic, payload), rank, STREAMING)
        return self._responses(message, lambda response: response)

    def publish(self, topic: str, payload: Json | None = None) -> None:
        event = Message(EVENT, topic, json_payload(payload), number=0)
        self._router.publish(None, event.sent_by(os.getuid(), ROLE_OWNER))

    def send(self, message: Message) -> None:
        """The router delivers a response."""
        if inbox := self._inboxes.get(call_id(message)):
            inbox.put_nowait(message)

    def _request(self, topic: str, payload: bytes | None, rank: int, flags: int) -> Message:
        request = Message(REQUEST, topic, payload, flags, rank, 0, (), os.getuid(), ROLE_OWNER)
        request = self._router.stamp(self, request)
        # A client that serves the request needs a matchtag to tell which one is canceled.
        return request._replace(matchtag=int(call_id(request).rpartition(".")[2]) % 2**32)

    def _responses(
        self, request: Message, decode: Callable[[Message], R]
    ) -> aclosing[AsyncGenerator[R, None]]:
        async def responses() -> AsyncGenerator[R, None]:
            id_ = call_id(request)
            inbox = self._inboxes[id_] = asyncio.Queue()
            try:
                self._router.request(self, request)
                while not (response := await inbox.get()).number:
                    yield decode(response)
                    self._router.signal(self, id_, Signal.CREDIT, cost(response))
                if response.number != errno.ENODATA or not request.flags & STREAMING:
                    raise strict.error_of(response)
            finally:
                del self._inboxes[id_]
                self._router.signal(self, id_, Signal.CANCEL)

        return aclosing(responses())


def _encode(topic: str, payload: Json | bytes | None) -> tuple[str, bytes | None]:
    if isinstance(payload, bytes):
        return topic, payload
    return strict.topic_for(topic, payload), json_payload(payload)
