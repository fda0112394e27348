"""One field of a format string: Python's conversions and specs, and those that Flux adds."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, inert, quote

MAX_WIDTH = 4096
LAST_DATE = 2.5e11  # Python's dates end soon after this. A later time is shown as a number.

_ISO_TIME = "%FT%T"
_BLANKS = ("", "0s", "0.0", "0:00:00")
_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<flags>[-+ ]?z?#?0?)(?P<width>[0-9]*)(?P<commas>[,_]?)"
    r"(?:\.(?P<precision>[0-9]+))?(?P<kind>[bdeEfFgGnosxX%]?)(?P<dash>h?)(?P<mark>\+?)",
    re.DOTALL,
)


def _duration(seconds: float) -> str:
    if seconds == math.inf:
        return "inf"
    if seconds < 10:
        return f"{seconds:.3f}s" if seconds >= 0.001 else "0s"
    size, unit = max(u for u in [(1, "s"), (60, "m"), (3600, "h"), (86400, "d")] if u[0] <= seconds)
    return f"{seconds / size:.4g}{unit}"


def _clock(seconds: float) -> str:
    import datetime

    return str(datetime.timedelta(seconds=max(round(seconds), math.ceil(min(seconds, 1)))))


def _percent(share: float) -> str:
    return format(share * 100, ".2f" if 0 < share < 0.01 else ".3g") + "%"


def _date(timestamp: float, layout: str = _ISO_TIME) -> str:
    import datetime

    if timestamp > LAST_DATE:
        return str(timestamp)
    return datetime.datetime.fromtimestamp(timestamp).strftime(layout) if timestamp else ""


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda v: v, "s": str, "r": repr, "a": ascii}
_NUMBER_CONVERSIONS: dict[str, Callable[[float], str]] = {
    "d": _date,
    "D": _date,
    "F": _duration,
    "H": _clock,
    "P": _percent,
}


class FormatField(NamedTuple):
    """A parsed `{name!conversion:spec}`. The parts of the spec are those of Python's `format`."""

    name: str
    conversion: str = ""
    time_layout: str = _ISO_TIME
    fill: str = ""
    align: str = ""
    flags: str = ""
    width: str = ""
    commas: str = ""
    precision: str = ""
    kind: str = ""
    dash: str = ""  # A blank value is shown as a hyphen.
    mark: str = ""  # A value that was cut ends in a plus sign.

    @classmethod
    def parse(cls, field: str, conversion: str, spec: str) -> "FormatField":
        if conversion not in _CONVERSIONS and conversion not in _NUMBER_CONVERSIONS:
            known = ", ".join(filter(None, [*_NUMBER_CONVERSIONS, *_CONVERSIONS]))
            raise InputError(f"no conversion {quote(conversion)} for {field}: use one of {known}")
        if any(len(n) > 9 or int(n) > MAX_WIDTH for n in re.findall("[0-9]+", spec)):
            raise InputError(f"{field} is too wide: the limit is {MAX_WIDTH}")
        layout, _, rest = spec.partition("::") if conversion == "d" else ("", "", spec)
        if not (match := _SPEC.fullmatch(rest)):
            raise InputError(f"bad spec {quote(spec)} for {field}: write one such as <10.10+")
        return cls(field, conversion, layout or _ISO_TIME, **match.groupdict(""))

    def bare(self) -> "FormatField":
        """The same field without padding or cutting."""
        return FormatField(self.name, self.conversion, self.time_layout)

    def widened(self, least: int) -> "FormatField":
        """The same field with room for `least` characters, which it then does not cut."""
        width, precision = max(least, int(self.width or 0)), self.precision
        if int(precision or 0) and self.kind in ("", "s"):
            precision = str(max(width, int(precision)))
        return self._replace(width=str(width or ""), precision=precision)

    def heading(self, title: str) -> str:
        return format(title, self.align.replace("=", ">") + self.width)

    def show(self, value: object) -> str:
        try:
            return self._pad(self._convert(inert(value) if isinstance(value, str) else value))
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"--format: {self.name} is {quote(value)}, which its conversion or spec "
                "does not fit: change or drop them"
            ) from None

    def _convert(self, value: Any) -> object:
        if self.conversion in _CONVERSIONS:
            return _CONVERSIONS[self.conversion](value)
        if value == "":
            return ""
        if self.conversion == "d":
            return _date(value, self.time_layout)
        return _NUMBER_CONVERSIONS[self.conversion](value)

    def _pad(self, value: object) -> str:
        if self.dash:
            value = "-" if is_blank(str(value)) else str(value)
        spec = self.fill + self.align + self.flags + self.width
        if value != "":  # A missing number is padded, and not formatted.
            spec += self.commas + (self.precision and f".{self.precision}") + self.kind
        text = format(value, spec)
        return f"{text[:-1]}+" if self.mark and len(text) < len(str(value)) else text


class Escape(NamedTuple):
    """A terminal's color code. It is no `str`, because a template would spell a string out."""

    code: str

    def __str__(self) -> str:
        return f"\033[{self.code}m"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def is_blank(text: str) -> bool:
    return text in _BLANKS
