"""Formats an event as one line of text, laid out and colored as Flux does."""

import datetime
import json
import math

from fluxres.cli.formatfield import LAST_DATE
from fluxres.model.errors import inert
from fluxres.model.eventlog import Event

TIME_FORMATS = ("raw", "iso", "offset", "human", "reltime")

_BOLD, _GREEN, _YELLOW, _BLUE, _MAGENTA, _GRAY, _PLAIN = (
    f"\033[{code}m" for code in (1, 32, 33, 34, 35, 37, 0)
)


def compact_json(value: object) -> str:
    """JSON without spaces. Letters of any script stay, and control characters are escaped."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


class EventFormatter:
    def __init__(self, time_format: str, *, color: bool) -> None:
        self._time_format, self._color = time_format, color
        self._origin = -math.inf  # The time from which offsets count.

    def line(self, event: Event) -> str:
        words = [self._time(event.timestamp), self._paint(_YELLOW, inert(event.name))]
        for key, value in event.context.items():
            shade = _GRAY if type(value) in (int, float) else _MAGENTA
            shown = self._paint(shade, compact_json(value))
            words.append(f"{self._paint(_BLUE, inert(key))}={shown}")
        return " ".join(words)

    def _time(self, timestamp: float) -> str:
        if self._time_format == "raw" or timestamp > LAST_DATE:
            return self._paint(_GREEN, f"{timestamp:11.6f}")
        if self._time_format == "offset":
            self._origin = timestamp if math.isinf(self._origin) else self._origin
            return self._paint(_GREEN, f"{timestamp - self._origin:15.6f}")
        local = datetime.datetime.fromtimestamp(math.floor(timestamp)).astimezone()
        if self._time_format == "iso":
            zone = f"{local:%z}" if local.utcoffset() else "Z"
            return self._paint(_GREEN, f"{local:%FT%T}.{int(timestamp % 1 * 1e6):06}{zone}")
        # An event within a minute of the last date shows an offset. Imported ones may be earlier.
        if abs(elapsed := round(timestamp, 6) - self._origin) < 60:
            return self._paint(_GREEN, f"[{elapsed:+11.6f}]")
        self._origin = round(timestamp, 6)
        return self._paint(_BOLD + _GREEN, f"[{local:%b%d %R}]")

    def _paint(self, shade: str, text: str) -> str:
        return f"{shade}{text}{_PLAIN}" if self._color else text
