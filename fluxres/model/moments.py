"""Points in time, as people type and read them. Without a zone they are local."""

import re
import time
from datetime import date, datetime, timedelta

from fluxres.model.duration import has_months, parse_span, unit_s
from fluxres.model.errors import InputError, quote

_LATEST = 253_370_000_000.0  # The year 9998.
_MINUTE_S = 60  # At 22:00:30, "22:00" is still now, and not tomorrow.
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_WAYS = {"last": -1, "next": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december"
_ORDINAL = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b")
_RELATIVE = re.compile(r"(?P<sign>[-+]|in )? ?(?P<span>[0-9.].*?)(?P<ago> ago)?")
_CLOCK = re.compile(
    r"(?:^| )(?:at )?(?:(?P<word>noon|midnight)|(?P<hour>[0-9]{1,2})(?=:| ?[ap]m)"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?)? ?(?P<half>[ap]m)?)$"
)
_CLOCK_FIRST = re.compile(r"(?P<clock>noon|[0-9:]+ ?[ap]m|[0-9]+:[0-9:]+),? (?![ap]m$)(?P<day>.+)")
_MONTH_DAY = re.compile(
    r"(?:(?P<month>[a-z]{3,9}) ?(?P<day>[0-9]{1,2})|(?P<day2>[0-9]{1,2}) (?P<month2>[a-z]{3,9}))"
    r"(?:,? (?P<year>[0-9]{4}))?"
)


def parse_moment(text: str, now: float, *, ahead: bool, base: float = 0.0) -> float:
    """Seconds since the epoch. '3h', '22:00' and 'fri' lie `ahead` of now, or else behind it.

    With `base`, those that name no sign and no day count from there instead.
    """
    words = _ORDINAL.sub("", " ".join(text.lower().split()))
    words = re.sub("^([0-9]{4})/([0-9]{2})/", r"\1-\2-", words)
    try:
        moment = (
            _moment(words, text, now, base or now, 1 if ahead else -1) if len(words) <= 64 else None
        )
    except (ValueError, OverflowError, OSError):
        moment = None
    if moment is None or not 0 <= moment <= _LATEST:
        examples = "+2h, 22:00, tomorrow 6am" if ahead else "-2h, 03:15, yesterday 6pm"
        raise InputError(
            f"bad time {quote(text)}: write one such as {examples} or 2027-01-31 08:00"
        )
    return moment


def _moment(words: str, text: str, now: float, base: float, sign: int) -> float | None:
    if words == "now":
        return now
    if re.fullmatch(r"@[0-9]+(\.[0-9]*)?|[0-9]{9,10}(\.[0-9]*)?", words):
        return float(words.removeprefix("@"))
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ t][0-9]{2}:[^apm]*)?", words):
        return datetime.fromisoformat(re.sub(" ?(utc|z)$", "Z", words).upper()).timestamp()
    if (match := _RELATIVE.fullmatch(words)) and all(
        unit_s(unit) for unit in re.findall("[a-z]+", match["span"]) or ["?"]
    ):
        way = -1 if match["sign"] == "-" or match["ago"] else 1 if match["sign"] else sign
        origin = now if match["sign"] or match["ago"] else base
        return None if has_months(text) else origin + way * parse_span(match["span"])
    if match := _CLOCK_FIRST.fullmatch(words):
        words = f"{match['day']} {match['clock']}"
    clock = _CLOCK.search(words)
    since_midnight = _since_midnight(clock) if clock else timedelta()
    day = words[: clock.start()].removesuffix(",") if clock else words
    days = _days(day, date.fromtimestamp(now if day in _DAYS else base), sign)
    moments = [(datetime(d.year, d.month, d.day) + since_midnight).timestamp() for d in days]
    if len(moments) == 1:
        return moments[0]
    return next((m for m in moments if (m - base) * sign > -_MINUTE_S), None) if words else None


def _since_midnight(clock: re.Match[str]) -> timedelta:
    if clock["word"]:
        return timedelta(hours=12 if clock["word"] == "noon" else 0)
    hour, minute, second = (int(clock[name] or 0) for name in ("hour", "minute", "second"))
    if minute > 59 or second > 59 or not (1 <= hour <= 12 if clock["half"] else hour <= 23):
        raise ValueError
    hour = hour % 12 + 12 * (clock["half"] == "pm") if clock["half"] else hour
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _days(words: str, today: date, sign: int) -> list[date]:
    """The days that the words may mean, the nearest first."""
    near = [today + timedelta(days=sign * n) for n in range(8)]
    if not words:
        return near
    if words in _DAYS:
        return [today + timedelta(days=_DAYS[words])]
    way, _, weekday = words.partition(" ")
    if way in _WAYS and len(weekday) >= 3 and any(d.startswith(weekday) for d in _WEEKDAYS):
        return _days(weekday, today + timedelta(days=_WAYS[way]), _WAYS[way])[:1]
    if len(words) >= 3 and (named := [n for n, d in enumerate(_WEEKDAYS) if d.startswith(words)]):
        return [day for day in near if day.weekday() == named[0]]
    if not (match := _MONTH_DAY.fullmatch(words)):
        return [date.fromisoformat(words)] if "-" in words else []
    name, day = match["month"] or match["month2"], int(match["day"] or match["day2"])
    months = [n for n, month in enumerate(_MONTHS.split(), 1) if month.startswith(name)]
    years = [int(match["year"])] if match["year"] else [today.year, today.year + sign]
    days = [date(year, month, day) for year in years for month in months]
    # A day that has just passed is a slip, and does not mean next year's.
    return days[:1] if sign > 0 and days and 0 <= (today - days[0]).days <= 31 else days


def format_moment(timestamp: float) -> str:
    """In a form that `parse_moment` reads."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
