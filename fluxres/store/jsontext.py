"""Typed values as the JSON that a store holds.

msgspec does the work, except for two things that only the standard library keeps: lone surrogates,
which stand for bytes that are not UTF-8, and infinities, which msgspec would write as null.
"""

import functools
import json
from typing import Any, TypeVar

import msgspec

from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet

T = TypeVar("T")

_STORED_AS_TEXT = (IdSet, Hostlist)


def encode(value: object) -> str:
    try:
        if "null" not in (text := _encoder.encode(value).decode()):
            return text
    except UnicodeEncodeError:
        pass
    return json.dumps(to_builtins(value), separators=(",", ":"))


def decode(text: str | bytes, kind: type[T]) -> T:
    try:
        value: T = _decoder(kind).decode(text)  # type: ignore[arg-type]
        return value
    except msgspec.DecodeError:
        return from_builtins(json.loads(text), kind)


def to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_to_text)


def from_builtins(value: object, kind: type[T]) -> T:
    return msgspec.convert(value, kind, dec_hook=_from_text)


def _to_text(value: object) -> str:
    if not isinstance(value, _STORED_AS_TEXT):
        raise TypeError(f"cannot store a {type(value).__name__}")
    return str(value)


def _from_text(kind: Any, value: object) -> object:
    if kind not in _STORED_AS_TEXT or not isinstance(value, str):
        raise TypeError(f"expected {kind.__name__} as a string")
    return kind.parse(value)


@functools.cache
def _decoder(kind: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, dec_hook=_from_text)


_encoder = msgspec.json.Encoder(enc_hook=_to_text)
