"""A client on the broker's UNIX socket."""

import asyncio
import errno
import logging
import socket
import struct
from collections.abc import Callable
from typing import cast

from fluxres.broker import guests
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
    ROLE_USER,
    UNKNOWN_USER,
    Message,
    json_payload,
)

Routes = tuple[str, ...]

MAX_UNSENT_BYTES = 128 * 2**20

_READ_BYTES = 2**16  # In one turn of the loop, so that a burst keeps nobody else waiting long.
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid.
_log = logging.getLogger("broker")


class Connection(Port, asyncio.BufferedProtocol):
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
        self._reader, self._received = FrameReader(MAX_REQUEST_BYTES), bytearray(_READ_BYTES)
        self._by_matchtag: dict[tuple[Routes, int], str] = {}
        self._proxied: dict[str, Routes] = {}  # The route frames of each open call that had any.
        self._owed_bytes: dict[str, int] = {}
        self._guest: guests.Guest | None = None
        self._unwanted: set[str] = set()  # A guest's open calls that asked for no response.
        self._clogged = False
        self._frames = Batcher(router, self._transmit)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        credentials = transport.get_extra_info("socket").getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        self._pid, self._uid, _ = _CREDENTIALS.unpack(credentials)
        self._everyone[self.name] = self
        self._role = self._role_of(self._uid)
        refusal = 0 if self._role & ROLE_OWNER else self._admit_guest()
        self._transport.write(bytes([refusal]))
        if refusal:
            self.close()

    def _admit_guest(self) -> int:
        """Returns 0, or an errno."""
        if not self._role:
            _log.warning("refused user %d, who does not own this instance", self._uid)
            return errno.EPERM
        theirs = (c._guest for c in self._everyone.values() if c._guest and c._uid == self._uid)
        guest = next(theirs, None) or guests.Guest()
        if not guest.admit(self._transport):
            return errno.EMFILE
        self._guest, self._reader = guest, FrameReader(guests.MAX_REQUEST_BYTES)
        return 0

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._received

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._received[:nbytes]))

    def data_received(self, data: bytes) -> None:
        try:
            for message in self._reader.feed(data):
                # As in Flux, the owner may act as a guest, with FLUX_HANDLE_USERID and _ROLEMASK.
                is_lowered = self._role & ROLE_OWNER and message.rolemask & ~ROLE_LOCAL == ROLE_USER
                if is_lowered:
                    userid = self._uid if message.userid == UNKNOWN_USER else message.userid
                    self._accept(message.sent_by(userid, ROLE_USER | ROLE_LOCAL))
                else:
                    self._accept(message.sent_by(self._uid, self._role | ROLE_LOCAL))
        except OSError as error:
            self._expel(error.strerror)

    def _accept(self, message: Message) -> None:
        if message.type == RESPONSE:
            self._router.respond(self, message)
        elif message.type == EVENT:
            if message.rolemask & ROLE_OWNER:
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
        if self._guest:
            self._request_as_guest(self._guest, request)
        else:
            self._router.request(self, request)

    def _request_as_guest(self, guest: guests.Guest, request: Message) -> None:
        """Each of a guest's requests is answered, since only that tells when it costs no more."""
        if request.flags & NORESPONSE:
            self._unwanted.add(call_id(request))
            request = request._replace(flags=request.flags & ~NORESPONSE)
        if guest.may_ask:
            guest.open(call_id(request), cost(request))
            self._router.request(self, request)
        else:
            text = f"you have {guests.MAX_OPEN_REQUESTS} requests open: wait for some to end"
            self.send(request.refuse(errno.EAGAIN, text))

    def _abandon(self, routes: Routes) -> None:
        """A proxy's client has hung up."""
        for key in [key for key in self._by_matchtag if key[0] == routes]:
            id_ = self._by_matchtag.pop(key)
            self._proxied.pop(id_, None)
            self._owed_bytes.pop(id_, None)
            if self._guest:
                self._guest.close(id_)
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
        if self._guest and message.type == RESPONSE:
            is_unwanted = call_id(message) in self._unwanted
            if message.is_last:
                self._guest.close(call_id(message))
                self._unwanted.discard(call_id(message))
            if is_unwanted:
                return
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
        elif self._clogged and self._guest and self._guest.has_left_too_much_unread:
            self._expel(f"its user left over {guests.MAX_UNREAD_BYTES} bytes unread")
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
        if self._guest:
            for id_ in self.asking:
                self._guest.close(id_)
        why = "the client that served this request has left"
        self._router.drop(self, errno.ENOSYS, why, has_hung_up=has_hung_up)

    def eof_received(self) -> None:
        self._leave(has_hung_up=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave(has_hung_up=isinstance(exc, ConnectionError))
        del self._everyone[self.name]
        if self._guest:
            self._guest.transports.discard(self._transport)
        self.closed.set_result(None)
