"""Flux Standard Duration (RFC 23)."""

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


def format_duration(seconds: float) -> str:
    """A short form for people, in the largest unit that fits."""
    if math.isinf(seconds):
        return "inf"
    unit = next((u for u, size in _UNITS_S.items() if seconds >= size), "ms" if seconds else "s")
    return f"{seconds / _UNITS_S[unit]:.4g}{unit}"
