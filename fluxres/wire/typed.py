"""Payloads as msgspec structs. Each service's own are in `fluxres.messages`.

msgspec is slow to import, so the clients and the rest of `wire` do not import this file.
"""

import errno
import functools
import re
from typing import Annotated, Any, ClassVar, Generic, TypeVar, cast, get_args, get_origin

import msgspec
from msgspec import Struct

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.wire import strict
from fluxres.wire.errors import with_facts
from fluxres.wire.message import Message, json_payload

__all__ = ["Count", "Rpc", "Seconds", "Strict", "Struct", "decode", "encode", "to_json"]

T = TypeVar("T")
R = TypeVar("R")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=2**63 - 1)]

_SENT_AS_TEXT = (IdSet, Hostlist)
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING_KEY = re.compile(r"Object missing required field `(.*)`")


class Strict(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A request, or a part of one. Its reader refuses a key that it does not know."""


class Rpc(Strict, Generic[R]):
    """A request to `topic`, whose responses are of type R."""

    topic: ClassVar[str]

    def encode(self) -> tuple[str, bytes]:
        """The topic under which to send it, and its payload."""
        topic = self.topic
        if topic in strict.FIRST_RELEASE_KEYS and not _fits_first_release(type(self)):
            topic = strict.topic_for(topic, to_json(self))
        return topic, encode(self)

    @classmethod
    def decode_response(cls, response: Message) -> R:
        kind = response_type(cls)
        if kind is bytes:
            return cast(R, response.payload or b"")
        return cast(R, None if kind is type(None) else decode(response, kind))


@functools.cache
def _fits_first_release(request: type[Rpc[Any]]) -> bool:
    return strict.FIRST_RELEASE_KEYS[request.topic].issuperset(request.__struct_encode_fields__)


@functools.cache
def response_type(request: type) -> Any:
    """The R of a class that derives from `Rpc[R]`."""
    bases = (base for owner in request.__mro__ for base in vars(owner).get("__orig_bases__", ()))
    return next(get_args(base)[0] for base in bases if get_origin(base) is Rpc)


def encode(value: object) -> bytes:
    try:
        return encoder.encode(value) + b"\0"
    except UnicodeEncodeError:
        # A lone surrogate stands for a byte of a path or argument that is not UTF-8.
        # msgspec refuses these, and the standard library escapes them.
        return json_payload(to_json(value)) or b""


def to_json(value: object) -> Any:
    """A struct as the dicts and lists that its JSON would decode to."""
    return msgspec.to_builtins(value, enc_hook=to_text)


def decode(message: Message, kind: type[T]) -> T:
    """A payload of the wrong shape raises EPROTO, and a value that cannot be used InputError."""
    try:
        value: T = decoder_for(cast(type, kind)).decode(
            (message.payload or b"{}").removesuffix(b"\0")
        )
        return value
    except (ValueError, RecursionError):
        # The slower way below also takes lone surrogates, and null for an absent key.
        members = {key: value for key, value in message.json().items() if value is not None}
    try:
        return msgspec.convert(members, kind, dec_hook=from_text)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise _wrong_shape(message.topic, str(error)) from None
    except (UnicodeError, RecursionError):
        raise _wrong_shape(message.topic, "a key is not UTF-8, or is nested too deep") from None


def _wrong_shape(topic: str, fault: str) -> OSError:
    """Reword msgspec's "PROBLEM - at `$.PATH`", in which the path may be missing."""
    problem, _, path = fault.partition(" - at `$")
    path = path.removeprefix(".").removesuffix("`")
    place = f"{topic}: {brief(path)}" if path else topic
    if unknown := _UNKNOWN_KEY.fullmatch(problem):
        text = (
            f"{place}: unknown key {quote(unknown[1])}: check its spelling, "
            "or upgrade fluxres on the rank that serves this, which is usually rank 0"
        )
        return with_facts(OSError(errno.EPROTO, text), unknown_key=brief(unknown[1]))
    if missing := _MISSING_KEY.fullmatch(problem):
        problem = f"the key {quote(missing[1])} is missing: add it"
    problem = problem[:1].lower() + problem[1:].replace("`", "")
    return OSError(errno.EPROTO, f"{place}: {brief(problem, 200)}")


def to_text(value: object) -> str:
    if not isinstance(value, _SENT_AS_TEXT):
        raise TypeError(f"cannot send a {type(value).__name__}")
    return str(value)


def from_text(kind: Any, value: object) -> object:
    if kind not in _SENT_AS_TEXT:
        raise NotImplementedError
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return kind.parse(value)


@functools.cache
def decoder_for(kind: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, dec_hook=from_text)


encoder = msgspec.json.Encoder(enc_hook=to_text)
