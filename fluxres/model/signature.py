"""The signed form of a job request, which Flux calls J (RFC 39): HEADER.PAYLOAD.SIGNATURE."""

import base64
from typing import NamedTuple

from fluxres.model.errors import InputError

_MAX_HEADER_CHARS = 1024


class Signed(NamedTuple):
    """What a signed text claims. Nothing here has been verified."""

    userid: int
    mechanism: str
    payload: bytes
    covered: str  # HEADER.PAYLOAD
    signature: str


def cover(payload: bytes, userid: int, mechanism: str) -> str:
    """The part that a signature covers. The header is in RFC 38's encoding."""
    header = f"version\0i1\0userid\0i{userid}\0mechanism\0s{mechanism}\0".encode()
    return f"{base64.b64encode(header).decode()}.{base64.b64encode(payload).decode()}"


def unwrap(text: str) -> Signed:
    try:
        header, payload, signature = text.split(".")
        if len(header) > _MAX_HEADER_CHARS:
            raise ValueError("the header is too long")
        words = base64.b64decode(header, validate=True).decode().split("\0")[:-1]
        fields = dict(zip(words[::2], words[1::2], strict=True))
        userid, mechanism = fields["userid"], fields["mechanism"]
        if fields["version"] != "i1" or userid[:1] != "i" or mechanism[:1] != "s":
            raise ValueError("the header has a wrong value")
        data = base64.b64decode(payload, validate=True)
        return Signed(int(userid[1:]), mechanism[1:], data, f"{header}.{payload}", signature)
    except (ValueError, KeyError):
        raise InputError("the signed request is not in RFC 39's form, version 1") from None
