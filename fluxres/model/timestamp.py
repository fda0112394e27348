"""Points in time, as people type and read them. A time without a zone is local."""

import contextlib
import re
import time

from fluxres._regex import lazy_regex
from fluxres.model.duration import parse_span
from fluxres.model.errors import AmbiguousError, InputError, ambiguous, quote

_LATEST = 253_370_000_000.0  # The year 9998.
_MAX_CHARS = 64
_EPOCH_SECONDS = lazy_regex(r"@[0-9]+(\.[0-9]*)?|[0-9]{9,10}(\.[0-9]*)?")
_RELATIVE = lazy_regex(
    r"(?:(?:now ?)?(?P<sign>[-+])|(?P<in>in ))? ?(?P<span>[0-9.].*?)(?P<ago> ago)?", re.IGNORECASE
)
_CLOCK_OR_LENGTH = lazy_regex(r"([01]?[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]")


def parse_time(
    text: str, now: float, *, ahead: bool, base: float = 0.0, is_end: bool = False
) -> float:
    """Read a typed time into seconds since the epoch.

    Some forms leave the direction open, such as '3h', '22:00' and 'fri'. They lie after `base` if
    `ahead` is true, and otherwise before it. `base` is now, unless it is given.
    `is_end` says that the time ends something, so that people may well type a length for it. A time
    with a `base` is such an end.
    """
    words = " ".join(text.split())
    # No clock prints 1:30:00 without a leading zero, but Slurm's users write lengths so.
    if (match := _CLOCK_OR_LENGTH.fullmatch(words)) and (is_end or base or len(match[1]) == 1):
        clock = words.zfill(8).removesuffix(":00")
        length = "{}h{}m{}s".format(*map(int, words.split(":"))).replace("m0s", "m")
        readings = {clock if clock.count(":") == 1 else f"'at {clock}'": "a time of day"}
        readings[length] = "a length of time"
        raise ambiguous(text, readings)
    try:
        if len(words) <= _MAX_CHARS:
            timestamp = _read(words, now, base or now, 1 if ahead else -1)
            if 0 <= timestamp <= _LATEST:
                return timestamp
    except AmbiguousError:
        raise
    except (ValueError, OverflowError, OSError):
        pass
    examples = "+2h, 22:00, tomorrow 6am" if ahead else "-2h, 03:15, yesterday 6pm"
    raise InputError(f"bad time {quote(text)}: write one such as {examples} or 2027-01-31 08:00")


def _read(words: str, now: float, base: float, direction: int) -> float:
    if words.lower() == "now":
        return now
    if _EPOCH_SECONDS.fullmatch(words):
        return float(words.removeprefix("@"))
    if match := _RELATIVE.fullmatch(words):
        if match["sign"] or match["in"] or match["ago"]:
            is_past = match["sign"] == "-" or match["ago"]
            return now + (-1 if is_past else 1) * parse_span(match["span"])
        # Without a sign, 0 is no length, 1-13 may be a date, and 22:00:30 is a time of day.
        if not (re.fullmatch("[0-9-]+", words) or _CLOCK_OR_LENGTH.fullmatch(words)):
            with contextlib.suppress(InputError):
                return base + direction * parse_span(words)
    from fluxres.model.dates import parse_date  # Only dates need dateutil, which is slow to import.

    return parse_date(words, now, base, direction)


def format_time(timestamp: float) -> str:
    """Write a time in a form that `parse_time` reads."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
