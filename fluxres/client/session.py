"""One connection's bookkeeping, with no I/O: matchtags, and what has arrived for each."""

import errno
import os
from collections import deque
from typing import NamedTuple

from fluxres.wire import strict
from fluxres.wire.errors import with_facts
from fluxres.wire.framing import MAX_TOPIC_BYTES, FrameReader, encode_frame, is_topic
from fluxres.wire.limits import MAX_REQUEST_BYTES
from fluxres.wire.message import (
    ANY_RANK,
    EVENT,
    NORESPONSE,
    REQUEST,
    RESPONSE,
    STREAMING,
    Json,
    Message,
    json_payload,
)

SYSTEM_SOCKET = "/run/fluxres/local"
CONNECT_TIMEOUT_S = 30.0
MAX_UNREAD_BYTES = 256 * 2**20
_MESSAGE_OVERHEAD_BYTES = 256
_SCHEME = "local://"


class Notice(NamedTuple):
    """An event that was published in the instance."""

    topic: str
    payload: Json
    sequence: int


class Inbox:
    """The messages that have arrived for one request, until they are read."""

    __slots__ = ("abandoned", "finished", "messages", "request")

    def __init__(self, request: Message | None = None) -> None:
        self.request = request
        self.messages: deque[Message] = deque()
        self.finished = False  # The last response has arrived.
        self.abandoned = False  # Nobody will read the rest.


class Session:
    def __init__(self) -> None:
        self.events, self.requests = Inbox(), Inbox()
        self.failure: OSError | None = None
        self.unread_bytes = 0
        self._reader = FrameReader()
        self._open: dict[int, Inbox] = {}
        self._last_tag = 0

    def request(
        self, topic: str, payload: bytes | None, rank: int | None, *, streaming: bool = False
    ) -> tuple[Inbox, bytes]:
        """A new request: where its responses will arrive, and the bytes to send."""
        if rank is not None and not 0 <= rank < ANY_RANK:
            raise OSError(errno.EINVAL, f"{rank} is not a rank: ranks count from 0")
        tag = self._last_tag % 0xFFFFFFFF + 1
        while tag in self._open:
            tag = tag % 0xFFFFFFFF + 1
        flags, number = STREAMING if streaming else 0, ANY_RANK if rank is None else rank
        message = Message(REQUEST, topic, payload, flags, number, tag)
        frame = self.frame(message)
        self._last_tag, self._open[tag] = tag, Inbox(message._replace(payload=None))
        return self._open[tag], frame

    def event(self, topic: str, payload: Json | None) -> bytes:
        return self.frame(Message(EVENT, topic, json_payload(payload), number=0))

    def frame(self, message: Message) -> bytes:
        """Refuse here what would make the broker drop the connection."""
        self.check()
        if not is_topic(message.topic):
            text = f"a topic must be 1 to {MAX_TOPIC_BYTES} bytes of UTF-8, with no NUL"
            raise OSError(errno.EINVAL, text)
        if len(frame := encode_frame(message)) > MAX_REQUEST_BYTES:
            raise OSError(
                errno.EMSGSIZE,
                f"{message.topic}: the message has {len(frame)} bytes, "
                f"and the limit is {MAX_REQUEST_BYTES}",
            )
        return frame

    def abandon(self, inbox: Inbox) -> bytes:
        """Stop reading a request's responses. Returns the bytes that cancel it, if any are due."""
        request, was_abandoned = inbox.request, inbox.abandoned
        inbox.abandoned = True
        while inbox.messages:
            self.take(inbox)
        if request is None or inbox.finished or was_abandoned or self.failure:
            return b""
        payload = json_payload({"matchtag": request.matchtag})
        if not is_topic(topic := f"{request.topic}-cancel"):
            return b""
        return encode_frame(Message(REQUEST, topic, payload, NORESPONSE, request.number))

    def feed(self, data: bytes) -> list[Inbox]:
        """File what the broker sent, and return the inboxes that got something."""
        filled = []
        try:
            for message in self._reader.feed(data):
                if (inbox := self._inbox_for(message)) and not inbox.abandoned:
                    inbox.messages.append(message)
                    self.unread_bytes += _size(message)
                    filled.append(inbox)
        except OSError as error:
            self.fail(error)
        if self.unread_bytes > MAX_UNREAD_BYTES:
            text = f"over {MAX_UNREAD_BYTES} bytes lie unread: read or cancel every open stream"
            self.fail(OSError(errno.ENOBUFS, text))
        return filled

    def _inbox_for(self, message: Message) -> Inbox | None:
        if message.type != RESPONSE:
            return {EVENT: self.events, REQUEST: self.requests}.get(message.type)
        inbox = self._open.get(message.matchtag)
        if inbox and message.is_last:
            inbox.finished = True
            del self._open[message.matchtag]
        return inbox

    def take(self, inbox: Inbox) -> Message:
        message = inbox.messages.popleft()
        self.unread_bytes -= _size(message)
        return message

    def fail(self, error: OSError | None = None) -> None:
        text = "the broker closed the connection: the instance has ended, or that rank has died"
        self.failure = self.failure or error or OSError(errno.ECONNRESET, text)

    def check(self) -> None:
        if self.failure:
            raise OSError(self.failure.errno, self.failure.strerror)


def is_over(inbox: Inbox) -> bool:
    return inbox.abandoned or (inbox.finished and not inbox.messages)


def encode_request(topic: str, payload: Json | None) -> tuple[str, bytes | None]:
    return strict.topic_for(topic, payload), json_payload(payload)


def checked(response: Message) -> Message:
    """The response itself, unless it is an error, which is raised."""
    if response.number:
        raise strict.error_of(response)
    return response


def socket_path(uri: str | None) -> str:
    uri = (uri or os.environ.get("FLUXRES_URI", "")).strip()
    if not uri and os.path.exists(SYSTEM_SOCKET):
        return SYSTEM_SOCKET
    if not uri:
        raise OSError(
            errno.ENOENT,
            "no instance: FLUXRES_URI is not set. Run this under 'fluxres start', "
            "or set FLUXRES_URI to a running instance's local://PATH",
        )
    if not uri.lower().startswith(_SCHEME):
        raise OSError(errno.EINVAL, f"bad URI '{uri}': write {_SCHEME}PATH, with the socket's path")
    return uri[len(_SCHEME) :]


def unreachable(path: str, error: OSError) -> OSError:
    failure = OSError(
        error.errno or (errno.ETIMEDOUT if isinstance(error, TimeoutError) else errno.EINVAL),
        f"cannot connect to {_SCHEME}{path}: {error.strerror or str(error) or 'timed out'}. "
        "Check that the instance is running and is yours, and that FLUXRES_URI names it",
    )
    return with_facts(failure, unreachable=path)


def check_greeting(greeting: bytes) -> None:
    """The broker speaks first: one byte, 0 or an errno."""
    if greeting != b"\0":
        errnum = greeting[0] if greeting else errno.ECONNRESET
        raise OSError(errnum, os.strerror(errnum))


def timed_out(inbox: Inbox, timeout_s: float | None) -> OSError:
    subject = f"response to {inbox.request.topic}" if inbox.request else "event"
    return OSError(errno.ETIMEDOUT, f"no {subject} within {timeout_s:g} s")


def _size(message: Message) -> int:
    return len(message.payload or b"") + _MESSAGE_OVERHEAD_BYTES
