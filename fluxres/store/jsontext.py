"""Typed values as the JSON that a store holds.

msgspec does the work, except for two things that only the standard library keeps: lone surrogates,
which stand for bytes that are not UTF-8, and infinities, which msgspec would write as null.
"""

import json
from typing import Any, TypeVar

import msgspec

from fluxres.wire import typed

T = TypeVar("T")


def encode(value: object) -> str:
    try:
        text = typed.encoder.encode(value).decode()
        if "null" not in text or not _may_have_null(text):
            return text
    except UnicodeEncodeError:
        pass
    return json.dumps(to_builtins(value), separators=(",", ":"))


def _may_have_null(text: str) -> bool:
    """As a value, and not just within a string such as "/dev/null"."""
    return text == "null" or ":null" in text or ",null" in text or "[null" in text


def decode(text: str | bytes, kind: type[T]) -> T:
    try:
        value: T = typed.decoder_for(kind).decode(text)  # type: ignore[arg-type]
        return value
    except msgspec.DecodeError:
        return from_builtins(json.loads(text), kind)


def to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=typed.to_text)


def from_builtins(value: object, kind: type[T]) -> T:
    return msgspec.convert(value, kind, dec_hook=typed.from_text)
