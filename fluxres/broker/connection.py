"""A client on the broker's UNIX socket."""

import asyncio
import errno
import logging
import socket
import struct
from collections.abc import Callable
from typing import cast

from fluxres.broker.batching import Batcher
from fluxres.broker.router import STREAM_WINDOW_BYTES, Call, Port, Router, Signal, call_id, cost
from fluxres.wire.framing import FrameReader, encode_frame
from fluxres.wire.limits import MAX_REQUEST_BYTES
from fluxres.wire.message import (
    EVENT,
    NORESPONSE,
    PRIVATE,
    REQUEST,
    RESPONSE,
    ROLE_LOCAL,
    ROLE_OWNER,
    Message,
    json_payload,
)

Routes = tuple[str, ...]

MAX_UNSENT_BYTES = 128 * 2**20

_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid.
_log = logging.getLogger("broker")


class Connection(Port, asyncio.Protocol):
    """Owns the client's identity, its matchtags, and the credit that its streams are owed."""

    def __init__(
        self,
        name: str,
        router: Router,
        everyone: dict[str, "Connection"],
        role_of: Callable[[int], int],
    ) -> None:
        super().__init__(name)
        self.closed = asyncio.get_running_loop().create_future()
        self._router, self._everyone, self._role_of = router, everyone, role_of
        self._reader = FrameReader(MAX_REQUEST_BYTES)
        self._by_matchtag: dict[tuple[Routes, int], str] = {}
        self._proxied: dict[str, Routes] = {}  # The route frames of each open call that had any.
        self._owed_bytes: dict[str, int] = {}
        self._clogged = False
        self._frames = Batcher(router, self._transmit)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        credentials = transport.get_extra_info("socket").getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        self._pid, self._uid, _ = _CREDENTIALS.unpack(credentials)
        self._everyone[self.name] = self
        admitted = self._role = self._role_of(self._uid)
        self._transport.write(bytes([0 if admitted else errno.EPERM]))
        if not admitted:
            _log.warning("refused user %d, who does not own this instance", self._uid)
            self.close()

    def data_received(self, data: bytes) -> None:
        try:
            for message in self._reader.feed(data):
                self._accept(message.sent_by(self._uid, self._role | ROLE_LOCAL))
        except OSError as error:
            self._expel(error.strerror)

    def _accept(self, message: Message) -> None:
        if message.type == RESPONSE:
            self._router.respond(self, message)
        elif message.type == EVENT:
            if self._role & ROLE_OWNER:
                self._router.publish(self, message)
        elif message.type == REQUEST and not self._cancels(message):
            self._request(message)

    def _request(self, request: Message) -> None:
        """A request with route frames is from a client behind `flux proxy`, which they name."""
        routes = request.routes or ()
        if routes and request.topic.endswith(".disconnect") and request.flags & NORESPONSE:
            self._abandon(routes)
            return
        request = self._router.stamp(self, request)
        if routes:
            request = request.via((f"{self.name}/{routes[0]}", call_id(request)))
        if not request.flags & NORESPONSE:
            self._by_matchtag[routes, request.matchtag] = call_id(request)
            if routes:
                self._proxied[call_id(request)] = routes
        self._router.request(self, request)

    def _abandon(self, routes: Routes) -> None:
        """A proxy's client has hung up."""
        for key in [key for key in self._by_matchtag if key[0] == routes]:
            id_ = self._by_matchtag.pop(key)
            self._proxied.pop(id_, None)
            self._owed_bytes.pop(id_, None)
            self._router.signal(self, id_, Signal.ABANDON, 1)

    def _cancels(self, request: Message) -> bool:
        """If this is TOPIC-cancel for an open call, send it the way that the call went."""
        if not request.topic.endswith("-cancel"):
            return False
        try:
            call = self.asking[self._by_matchtag[request.routes or (), request.json()["matchtag"]]]
        except (OSError, KeyError, TypeError):
            return False
        if request.topic != f"{call.header.topic}-cancel":
            return False
        self._router.signal(self, call.id, Signal.CANCEL)
        return True

    def send(self, message: Message) -> None:
        if self._transport.is_closing():
            return
        if message.type == REQUEST and not message.rolemask & ROLE_OWNER:
            self._router.respond(
                self, message.refuse(errno.EPERM, "guests may not use this service")
            )
            return
        if message.type != RESPONSE:
            if self._role & ROLE_OWNER or not message.flags & PRIVATE:
                self._write(message)
            return
        id_ = call_id(message)
        routes = self._proxied.get(id_, ())
        self._write(message.via(routes))
        if message.is_last:
            self._owed_bytes.pop(id_, None)
            self._proxied.pop(id_, None)
            if self._by_matchtag.get((routes, message.matchtag)) == id_:
                del self._by_matchtag[routes, message.matchtag]
        else:
            self._owed_bytes[id_] = self._owed_bytes.get(id_, 0) + cost(message)
            self._grant(id_)

    def _write(self, message: Message) -> None:
        frame = encode_frame(message)
        self._frames.add(frame, len(frame))

    def _transmit(self, frames: list[bytes]) -> None:
        if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self._expel(f"it left over {MAX_UNSENT_BYTES} bytes unread")
        elif not self._transport.is_closing():
            self._transport.write(b"".join(frames))

    def _grant(self, id_: str) -> None:
        if not self._clogged and self._owed_bytes.get(id_, 0) >= STREAM_WINDOW_BYTES // 2:
            self._router.signal(self, id_, Signal.CREDIT, self._owed_bytes.pop(id_))

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        for id_ in list(self._owed_bytes):
            self._grant(id_)

    def signal(self, call: Call, signal: Signal, amount: int) -> None:
        """This client serves the call, so it hears of its end in RFC 6's words."""
        header = call.header._replace(flags=NORESPONSE, matchtag=0)
        if signal is Signal.CANCEL:
            payload = json_payload({"matchtag": call.header.matchtag})
            self.send(header._replace(topic=f"{header.topic}-cancel", payload=payload))
        elif signal is Signal.ABANDON:
            self.send(header._replace(topic=f"{header.service}.disconnect"))

    def _expel(self, why: str | None) -> None:
        _log.warning("dropped the client with pid %d: %s", self._pid, why)
        self._transport.abort()

    def close(self) -> None:
        """Hang up once what is queued has been sent."""
        self._frames.flush()
        self._transport.close()

    def _leave(self, *, has_hung_up: bool) -> None:
        self._frames.flush()
        why = "the client that served this request has left"
        self._router.drop(self, errno.ENOSYS, why, has_hung_up=has_hung_up)

    def eof_received(self) -> None:
        self._leave(has_hung_up=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave(has_hung_up=isinstance(exc, ConnectionError))
        del self._everyone[self.name]
        self.closed.set_result(None)
