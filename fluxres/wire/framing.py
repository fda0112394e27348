"""Messages on a UNIX socket, as Flux really frames them.

That differs from RFC 3 in three ways: the magic is in host byte order, the length leaves out the
8 bytes of magic and length, and topics and routes have no closing NUL.
"""

import errno
import struct
from collections.abc import Iterator

from fluxres.wire.message import CONTROL, EVENT, REQUEST, RESPONSE, Message

MAX_TOPIC_BYTES = 1024
MAX_ROUTES = 4096

_MAGIC = struct.pack("=I", 0xFFEE0012)
_LENGTH = struct.Struct("!I")
_HEADER = struct.Struct("!4B4I")
_COOKIE, _VERSION = 0x8E, 1
_HAS_TOPIC, _HAS_PAYLOAD, _HAS_ROUTES = 0x01, 0x02, 0x08
_HAS_PARTS = _HAS_TOPIC | _HAS_PAYLOAD | _HAS_ROUTES
_TYPES = (REQUEST, RESPONSE, EVENT, CONTROL)
_LONG_PART = 255


def encode_frame(message: Message) -> bytes:
    kind, topic, payload, flags, number, matchtag, routes, userid, rolemask = message
    parts: list[bytes] = []
    if routes is not None:
        flags |= _HAS_ROUTES
        parts += map(str.encode, routes[::-1])
        parts.append(b"")
    if topic:
        flags |= _HAS_TOPIC
        parts.append(topic.encode())
    if payload is not None:
        flags |= _HAS_PAYLOAD
        parts.append(payload)
    parts.append(_HEADER.pack(_COOKIE, _VERSION, kind, flags, userid, rolemask, number, matchtag))
    body = bytearray()
    for part in parts:
        if (size := len(part)) < _LONG_PART:
            body.append(size)
        else:
            body += b"\xff" + _LENGTH.pack(size)
        body += part
    return _MAGIC + _LENGTH.pack(len(body)) + body


def is_topic(text: str) -> bool:
    """Whether a reader would take this for a topic."""
    encoded = text.encode(errors="replace")
    return 0 < len(encoded) <= MAX_TOPIC_BYTES and "\0" not in text and encoded.decode() == text


class FrameReader:
    """Turns a byte stream into messages. After an error the stream cannot be read further."""

    def __init__(self, max_bytes: int = 2**32) -> None:
        self._max_bytes = max_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Message]:
        buffer = self._buffer
        buffer += data
        while buffer:
            if not _MAGIC.startswith(buffer[:4]):
                raise _malformed("it does not begin with Flux's magic number")
            if len(buffer) < 8:
                return
            (size,) = _LENGTH.unpack_from(buffer, 4)
            if size > self._max_bytes:
                raise OSError(
                    errno.EMSGSIZE, f"a message of {size} bytes: the limit is {self._max_bytes}"
                )
            if len(buffer) < 8 + size:
                return
            body = bytes(buffer[8 : 8 + size])
            del buffer[: 8 + size]
            yield _decode(_split(body))


def _split(body: bytes) -> list[bytes]:
    parts, at, end = [], 0, len(body)
    while at < end:
        size, at = body[at], at + 1
        if size == _LONG_PART:
            size, at = int.from_bytes(body[at : at + 4]), at + 4
        parts.append(body[at : at + size])
        at += size
        if len(parts) > MAX_ROUTES + 4:
            raise _malformed(f"it has more than {MAX_ROUTES} routes")
    if at != end:
        raise _malformed("a part runs past its end")
    return parts


def _decode(parts: list[bytes]) -> Message:
    if not parts or len(parts[-1]) != _HEADER.size:
        raise _malformed("its last part is not a header")
    cookie, version, kind, flags, userid, rolemask, number, matchtag = _HEADER.unpack(parts.pop())
    if cookie != _COOKIE or version != _VERSION or kind not in _TYPES:
        raise _malformed("its header has an unknown version or type")
    try:
        payload = parts.pop() if flags & _HAS_PAYLOAD else None
        topic = _name(parts.pop()) if flags & _HAS_TOPIC else ""
        delimiter = parts.pop() if flags & _HAS_ROUTES else b""
    except IndexError:
        raise _malformed("it lacks a part that its flags promise") from None
    if delimiter or (parts and not flags & _HAS_ROUTES) or not all(parts):
        raise _malformed("its routes do not end in one empty part")
    if not topic and kind != CONTROL:
        raise _malformed("it has no topic")
    routes = tuple(map(_name, parts[::-1])) if flags & _HAS_ROUTES else None
    flags &= ~_HAS_PARTS
    return Message(kind, topic, payload, flags, number, matchtag, routes, userid, rolemask)


def _name(part: bytes) -> str:
    if len(part) > MAX_TOPIC_BYTES:
        raise _malformed(f"a topic or route is longer than {MAX_TOPIC_BYTES} bytes")
    if not (name := part.removesuffix(b"\0")) or b"\0" in name:
        raise _malformed("a topic or route is empty, or has a NUL inside")
    try:
        return name.decode()
    except UnicodeDecodeError:
        raise _malformed("a topic or route is not UTF-8") from None


def _malformed(why: str) -> OSError:
    return OSError(errno.EPROTO, f"malformed message: {why}")
