"""Lengths of time: Flux Standard Duration (RFC 23), Slurm's time limits, and words."""

import contextlib
import math
import re

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, ambiguous, quote

_UNITS_S = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_FSD = lazy_regex(
    r"""\+?(?:
        (?P<hex>0[xX](?:[0-9a-fA-F]+(?:\.[0-9a-fA-F]*)?|\.[0-9a-fA-F]+)(?:[pP][-+]?[0-9]{1,3})?)
      | (?P<decimal>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    )\s*(?P<unit>ms|[smhd])?""",
    re.VERBOSE,
)
_MAX_CHARS = 64
_WORDS_S = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
# A unit is any beginning of its word, or one of the usual short forms.
_TYPED_UNITS_S = {
    word[:length]: size for word, size in _WORDS_S.items() for length in range(1, len(word) + 1)
} | {"ms": 0.001, "secs": 1, "mins": 60, "hr": 3600, "hrs": 3600}
_NUMBER_AND_UNIT = lazy_regex(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+) ?([a-z]+) ?")
# Slurm's HOURS:MINUTES:SECONDS, and its DAYS-HOURS[:MINUTES[:SECONDS]].
_SLURM_HOURS = lazy_regex(r"()([0-9]+):([0-5]?[0-9]):([0-5]?[0-9])")
_SLURM_DAYS = lazy_regex(r"([0-9]+)-([0-9]{1,2})(?::([0-5]?[0-9])(?::([0-5]?[0-9]))?)?")
_DAYS_IN = {"m": 30, "mo": 30, "month": 30, "months": 30, "y": 365, "year": 365, "years": 365}


def parse_duration(text: str) -> float:
    """Read RFC 23 into seconds. The number is whatever C's strtod reads, even hexadecimal."""
    body = text.strip()
    if body.lower() in ("inf", "infinity"):
        return math.inf
    if len(body) <= _MAX_CHARS and (match := _FSD.fullmatch(body)):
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
    """Read a duration where Flux takes RFC 23. A bare number is seconds, as it is there."""
    if text.strip().lower() in ("unlimited", "infinite"):  # Slurm's words for inf.
        return math.inf
    with contextlib.suppress(InputError):
        return parse_duration(text)
    return parse_span(text)


def parse_time_limit(text: str) -> float:
    """Read a job's time limit. A bare number is minutes, in both Flux and Slurm."""
    return parse_typed_duration(text) * (60 if _is_bare_number(text) else 1)


def parse_retention(text: str) -> float:
    """Read how long data is kept. Data that is older gets deleted, so no unit is guessed."""
    body = text.strip()
    if _is_bare_number(body) and parse_duration(body):
        raise ambiguous(text, {f"{body}d": "days", f"{body}s": "seconds"})
    match = _NUMBER_AND_UNIT.fullmatch(body.lower()[:_MAX_CHARS])
    if match and match[2] in _DAYS_IN and float(match[1]):
        days = f"{float(match[1]) * _DAYS_IN[match[2]]:g}d"
        if match[2] == "m":
            raise ambiguous(text, {days: "months", f"{match[1]}min": "minutes"})
        raise InputError(f"{quote(text)} has no fixed length: write it in days, as {days}")
    return parse_typed_duration(text)


def parse_span(text: str) -> float:
    """Read a duration that names its units, such as 1h30m, 2 hours or Slurm's 1:30:00."""
    words = " ".join(text.lower().split())
    if words == "0":
        return 0.0
    # Some programs read a capital M as months, and others as minutes.
    if len(words) <= _MAX_CHARS and "M" not in re.findall("[A-Za-z]+", text):
        if match := re.fullmatch(r"([0-9]+):([0-5][0-9])", words):
            first, second = int(match[1]), int(match[2])
            raise ambiguous(text, {f"{first}h{second}m": "hours", f"{first}m{second}s": "minutes"})
        if match := _SLURM_HOURS.fullmatch(words) or _SLURM_DAYS.fullmatch(words):
            counts = (int(count or 0) for count in match.groups())
            return sum(count * _UNITS_S[unit] for count, unit in zip(counts, "dhms", strict=True))
        parts = [] if _NUMBER_AND_UNIT.sub("", words) else _NUMBER_AND_UNIT.findall(words)
        if parts and all(unit in _TYPED_UNITS_S for _, unit in parts):
            return sum(float(number) * _TYPED_UNITS_S[unit] for number, unit in parts)
    raise InputError(
        f"bad duration {quote(text)}: write numbers with the units s, m, h, d or w, "
        "such as 30m or 1h30m"
    )


def _is_bare_number(text: str) -> bool:
    match = _FSD.fullmatch(text.strip()[:_MAX_CHARS])
    return match is not None and not match["unit"]


def format_duration(seconds: float) -> str:
    """Write a duration for people, in the largest unit that fits."""
    if math.isinf(seconds):
        return "inf"
    unit = next((u for u, size in _UNITS_S.items() if seconds >= size), "ms" if seconds else "s")
    return f"{seconds / _UNITS_S[unit]:.4g}{unit}"
