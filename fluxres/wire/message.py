"""The message of RFC 3, and its payload conventions."""

import contextlib
import errno
import json
import os
from typing import Any, NamedTuple, NoReturn

from fluxres.wire.errors import with_facts

Json = dict[str, Any]

REQUEST, RESPONSE, EVENT, CONTROL = 1, 2, 4, 8

NORESPONSE, UPSTREAM, PRIVATE, STREAMING = 0x04, 0x10, 0x20, 0x40

ANY_RANK = 0xFFFFFFFF
UNKNOWN_USER = 0xFFFFFFFF
ROLE_OWNER, ROLE_USER, ROLE_LOCAL = 0x1, 0x2, 0x4


class Message(NamedTuple):
    """`flags` leaves out the bits that only say which parts are there: those are None if absent."""

    type: int
    topic: str
    payload: bytes | None = None
    flags: int = 0
    number: int = ANY_RANK  # A request's rank, a response's errno, an event's sequence number.
    matchtag: int = 0
    routes: tuple[str, ...] | None = ()  # The sender first. The wire has them in reverse.
    userid: int = UNKNOWN_USER
    rolemask: int = 0

    @property
    def service(self) -> str:
        return self.topic.partition(".")[0]

    @property
    def is_last(self) -> bool:
        """Whether this response is the last to its request (RFC 6)."""
        return bool(self.number) or not self.flags & STREAMING

    def via(self, routes: tuple[str, ...]) -> "Message":
        """With other routes. Every hop does this, and `_replace` takes three times as long."""
        kind, topic, payload, flags, number, matchtag, _, userid, rolemask = self
        return Message(kind, topic, payload, flags, number, matchtag, routes, userid, rolemask)

    def sent_by(self, userid: int, rolemask: int) -> "Message":
        kind, topic, payload, flags, number, matchtag, routes, _, _ = self
        return Message(kind, topic, payload, flags, number, matchtag, routes, userid, rolemask)

    def without_payload(self) -> "Message":
        kind, topic, _, flags, number, matchtag, routes, userid, rolemask = self
        return Message(kind, topic, None, flags, number, matchtag, routes, userid, rolemask)

    def reply(self, payload: bytes | None = None, errnum: int = 0) -> "Message":
        flags = self.flags & STREAMING
        routes, userid = self.routes, os.getuid()
        return Message(
            RESPONSE, self.topic, payload, flags, errnum, self.matchtag, routes, userid, ROLE_OWNER
        )

    def refuse(self, errnum: int, text: str = "", facts: Json | None = None) -> "Message":
        """An error response. Its facts follow the text's NUL, where Flux's clients stop reading."""
        payload = text.replace("\0", "\\x00").encode(errors="backslashreplace") + b"\0"
        if facts:
            payload += json.dumps(facts, default=str).encode() + b"\0"
        return self.reply(payload if text or facts else None, errnum)

    def json(self) -> Json:
        """The payload as an object; an absent one is empty. Anything else raises EPROTO."""
        if self.payload is None:
            return {}
        try:
            value = _decode(self.payload.removesuffix(b"\0").decode())
        except (ValueError, RecursionError) as error:
            raise OSError(errno.EPROTO, f"{self.topic}: the payload is not JSON: {error}") from None
        if not isinstance(value, dict):
            raise OSError(errno.EPROTO, f"{self.topic}: the payload must be a JSON object")
        return value

    def error(self) -> OSError:
        """An error response as an exception."""
        text, _, facts = (self.payload or b"").decode(errors="replace").partition("\0")
        error = OSError(self.number, text or f"{self.topic}: {os.strerror(self.number % 2**31)}")
        if facts:
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                with_facts(error, **_decode(facts.removesuffix("\0")))
        return error


def json_payload(value: Json | None) -> bytes | None:
    return None if value is None else _encode(value).encode() + b"\0"


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
