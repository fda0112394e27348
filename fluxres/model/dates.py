"""Dates and times of day, read by dateutil.

dateutil fills in whatever a text leaves out from a default date, and guesses where a text is
unclear. This module picks the default, and refuses the texts on which dateutil would guess.
"""

import re
import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from dateutil.parser import parser, parserinfo

from fluxres.model.errors import ambiguous

_SAME_MINUTE_S = 60  # At 22:00:30, "22:00" is still now, and not tomorrow.
_JUST_PASSED = timedelta(days=32)
_DAYS_FROM_TODAY = {"YESTERDAY": -1, "TODAY": 0, "TOMORROW": 1}
_DIRECTIONS = {"LAST": -1, "NEXT": 1}
_RELATIVE_WORD = re.compile(rf"\b(?:{'|'.join(_DAYS_FROM_TODAY | _DIRECTIONS)})\b")
_CLOCK = re.compile(
    r"""(?<![0-9:.])
    (?: (?:0?[1-9]|1[0-2]) (?::[0-9]{2}){0,2} \ ?[AP]M
      | [0-9]{1,2}:[0-9]{2} (?::[0-9]{2} (?:[.,][0-9]+)? )? )
    (?P<offset> \ ?[-+][0-9]{2} (?::?[0-9]{2})? )?""",
    re.VERBOSE,
)
_YEAR = re.compile("[0-9]{4}")


def _with_abbreviations(names: Sequence[tuple[str, ...]]) -> list[Any]:
    return [tuple(name[-1][:length] for length in range(3, 10)) for name in names]


class _Vocabulary(parserinfo):
    """dateutil's words, less most of those that it passes over in silence."""

    JUMP = [" ", ",", "-", "/", ".", "at", "of", "t", "st", "nd", "rd", "th"]  # noqa: RUF012
    AMPM = [("am", "am"), ("pm", "pm")]  # noqa: RUF012
    HMS = []  # noqa: RUF012
    PERTAIN = []  # noqa: RUF012
    WEEKDAYS = _with_abbreviations(parserinfo.WEEKDAYS)
    MONTHS = _with_abbreviations(parserinfo.MONTHS)

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if not century_specified:
            raise ValueError("a year has four digits")
        return year


_VOCABULARY = _Vocabulary()


def parse_date(text: str, now: float, base: float, direction: int) -> float:
    """Read a day, a time of day or both into seconds since the epoch, or raise ValueError.

    If the text fits many days, the nearest to `base` counts: the next one if `direction` is 1, and
    the last one if it is -1.
    """
    words = text.upper().replace("NOON", "12PM").replace("MIDNIGHT", "12AM")
    relative = " ".join(_RELATIVE_WORD.findall(words))
    words = _RELATIVE_WORD.sub("", words).strip(" ,") or "0:00" * (relative in _DAYS_FROM_TODAY)
    clock, day = _CLOCK.search(words), _CLOCK.sub(" ", words, count=1)
    names = re.findall("[A-Z]+", day)
    weekdays = [n for n in map(_VOCABULARY.weekday, names) if n is not None]
    is_dated = any(map(str.isdigit, day)) or any(map(_VOCABULARY.month, names))
    # dateutil keeps the last of two clocks or weekdays. It takes the end of "8:00-10:00" for a
    # zone, and gives "UTC+1" the sign that POSIX does and most people don't.
    if (
        len(weekdays) > 1
        or re.search(r":|[AP]M\b|[0-9]{5}|\+|\b(?:UTC|GMT|Z)-", day)
        or (clock and clock["offset"] and not _YEAR.search(day))
    ):
        raise ValueError(text)

    start = date.fromtimestamp(base)
    if is_dated and not relative:
        _check_date(text, words, day)
        moment = _read(words, start)
        # A date that has just passed is a slip, and does not mean next year's.
        if _distance_s(moment, base, direction) < 0 and not (
            direction > 0 and start - moment.date() < _JUST_PASSED
        ):
            moment = _read(words, date(start.year + direction, 1, 1))
    elif relative in _DAYS_FROM_TODAY and not (is_dated or weekdays):
        moment = _read(words, date.fromtimestamp(now) + timedelta(_DAYS_FROM_TODAY[relative]))
    elif relative in _DIRECTIONS and weekdays and not is_dated:
        # dateutil moves from the default forward to the weekday.
        moment = _read(words, start + timedelta(1 if relative == "NEXT" else -7))
    elif not relative:
        nearby = (_read(words, start + timedelta(days)) for days in range(-8, 9))
        moment = min(
            (moment for moment in nearby if _distance_s(moment, base, direction) >= 0),
            key=lambda moment: _distance_s(moment, base, direction),
        )
    else:
        raise ValueError(text)

    if weekdays and weekdays != [moment.weekday()]:
        named = moment + timedelta((weekdays[0] - moment.weekday() + 3) % 7 - 3)
        raise ambiguous(text, {f"{one:%Y-%m-%d}": f"{one:%A}" for one in (moment, named)})
    if clock and moment.timestamp() != moment.replace(fold=1).timestamp():
        both = (datetime.fromtimestamp(moment.replace(fold=n).timestamp()) for n in (0, 1))
        zoned = [one.astimezone() for one in both]
        raise ambiguous(text, {one.isoformat(): f"{one:%Z}, as clocks change" for one in zoned})
    return moment.timestamp()


def _read(words: str, default: date, *, dayfirst: bool = False) -> datetime:
    midnight = datetime(default.year, default.month, default.day)
    return parser(_VOCABULARY).parse(words, midnight, dayfirst=dayfirst, tzinfos=_offset_s)


def _offset_s(zone: str | None, offset_s: int | None) -> int | None:
    """Zones share their names, so only UTC and this machine's own zone are known by name."""
    if offset_s is not None or zone is None:
        return offset_s
    if zone not in time.tzname:
        raise ValueError(zone)
    return -(time.timezone if zone == time.tzname[0] else time.altzone)


def _check_date(text: str, words: str, day: str) -> None:
    """Refuse a date whose month and day are not both plain. `day` is `words` less the clock."""
    one, other = _read(words, date(2000, 1, 1)), _read(words, date(2000, 3, 3))
    has_month_name = any(map(_VOCABULARY.month, re.findall("[A-Z]+", day)))
    if one != other or not (has_month_name or _YEAR.search(day)):
        raise ValueError(text)
    if len(re.findall("[0-9]+", day)) != 1 + (not has_month_name) + bool(_YEAR.search(day)):
        raise ValueError(text)  # dateutil would take the extra number for the hour.
    if not has_month_name and not _YEAR.match(re.sub("^[^0-9]*", "", day)):
        swapped = _read(words, date(2000, 1, 1), dayfirst=True)
        if swapped != one:
            raise ambiguous(text, {f"{d:%Y-%m-%d}": f"{d:%B} {d.day}" for d in (one, swapped)})


def _distance_s(moment: datetime, base: float, direction: int) -> float:
    """How far `moment` lies from `base` in that direction. It is negative on the other side."""
    return (moment.timestamp() - base) * direction + _SAME_MINUTE_S - 0.001
