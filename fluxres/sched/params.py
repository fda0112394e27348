"""Turns the text of a plugin's parameters into the keyword arguments of its constructor."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, located, quote

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def arguments_for(plugin: Callable[..., object], params: Mapping[str, str]) -> dict[str, Any]:
    """A value is read as its parameter's annotation says, or else as the type of its default."""
    if not params:
        return {}
    import inspect

    declared = inspect.signature(plugin).parameters.values()
    named = {p.name: p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
    arguments = {}
    for typed, text in params.items():
        key = typed if typed in named else {k.lower(): k for k in named}.get(typed.lower(), typed)
        if (parameter := named.get(key)) is None and not takes_any:
            mend = f"use {', '.join(named)}" if named else "it takes none"
            raise InputError(f"there is no parameter {quote(key)}: {mend}")
        kind = ""
        if parameter and parameter.annotation is parameter.empty:
            kind = type(parameter.default).__name__
        elif parameter:
            kind = str(getattr(parameter.annotation, "__name__", parameter.annotation))
        with located(key):
            arguments[key] = _value(key, text, kind.removesuffix(" | None"))
    return arguments


def _value(key: str, text: str, kind: str) -> object:
    if kind == "str":
        return text
    if kind == "bool":
        if text.lower() not in _BOOLEANS:
            raise InputError(f"{quote(text)} is neither true nor false")
        return _BOOLEANS[text.lower()]
    if kind in ("int", "float") and key.endswith("_s"):
        return parse_typed_duration(text)
    try:
        if kind == "int":
            return int(text)
        if kind == "float" and math.isnan(float(text)):
            raise ValueError
        return float(text) if kind == "float" else json.loads(text)
    except (ValueError, RecursionError):
        if kind in ("int", "float"):
            noun = "whole number" if kind == "int" else "number"
            raise InputError(f"{quote(text)} is not a {noun}") from None
        return text
