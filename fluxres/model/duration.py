"""Lengths of time: Flux Standard Duration (RFC 23), and the forms that people type."""

import contextlib
import math
import re

from fluxres.model.errors import InputError, quote

_UNITS_S = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_DURATION = re.compile(
    r"""\+?(?:
        (?P<hex>0[xX](?:[0-9a-fA-F]+(?:\.[0-9a-fA-F]*)?|\.[0-9a-fA-F]+)(?:[pP][-+]?[0-9]{1,3})?)
      | (?P<decimal>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    )\s*(?P<unit>ms|[smhd])?""",
    re.VERBOSE,
)
_MAX_CHARS = 64
_WORDS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+) ?([a-z]+) ?")


def parse_duration(text: str) -> float:
    """Seconds. The number is whatever C's strtod reads, which includes hexadecimal."""
    body = text.strip()
    if body.lower() in ("inf", "infinity"):
        return math.inf
    if len(body) <= _MAX_CHARS and (match := _DURATION.fullmatch(body)):
        try:
            number = float.fromhex(match["hex"]) if match["hex"] else float(match["decimal"])
        except OverflowError:
            number = math.inf
        if math.isfinite(seconds := number * _UNITS_S[match["unit"] or "s"]):
            return seconds
    raise InputError(
        f"bad duration {quote(text)}: write a number, 0 or more, and one of the units "
        "ms, s, m, h or d in lower case, such as 90s or 1.5h"
    )


def parse_typed_duration(text: str) -> float:
    """RFC 23, where a bare number is seconds, or else a span."""
    with contextlib.suppress(InputError):
        return parse_duration(text)
    return parse_span(text)


def parse_span(text: str) -> float:
    """Seconds: RFC 23, or such as 1h30m, 2 hours or 1w. A bare number is refused."""
    words = " ".join(text.lower().split())
    parts = _PART.findall(words) if len(words) <= _MAX_CHARS and not _PART.sub("", words) else []
    sizes = [unit_s(unit) for _, unit in parts]
    if parts and all(sizes) and not has_months(text):
        return sum(float(number) * size for (number, _), size in zip(parts, sizes, strict=True))
    if words == "0":
        return 0.0
    raise InputError(
        f"bad duration {quote(text)}: write numbers with the units s, m, h, d or w, "
        "such as 30m or 1h30m"
    )


def has_months(text: str) -> bool:
    """Some programs read a capital M as months, and others as minutes."""
    return "M" in re.findall("[A-Za-z]+", text)


def unit_s(word: str) -> float:
    word = {"hr": "h", "hrs": "h", "mins": "m", "secs": "s"}.get(word, word)
    sizes = [size for name, size in _WORDS_S.items() if f"{name}s".startswith(word)]
    return 0.001 if word == "ms" else sizes[0] if sizes else 0


def format_duration(seconds: float) -> str:
    """A short form for people, in the largest unit that fits."""
    if math.isinf(seconds):
        return "inf"
    unit = next((u for u, size in _UNITS_S.items() if seconds >= size), "ms" if seconds else "s")
    return f"{seconds / _UNITS_S[unit]:.4g}{unit}"
