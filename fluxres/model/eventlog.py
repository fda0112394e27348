"""Eventlog entries (RFC 18)."""

import json
import math
import sys
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, brief


class Event(NamedTuple):
    timestamp: float
    name: str
    context: dict[str, Any]

    @classmethod
    def from_json(cls, entry: object) -> "Event":
        if not isinstance(entry, dict):
            raise InputError("an event must be a JSON object with a timestamp and a name")
        timestamp: Any = entry.get("timestamp")
        name, context = entry.get("name"), entry.get("context", {})
        if type(timestamp) not in (int, float) or not 0 < timestamp <= sys.float_info.max:
            raise InputError("an event's timestamp must be a number of seconds above 0")
        if not isinstance(name, str):
            raise InputError("an event's name must be a string")
        if not isinstance(context, dict):
            raise InputError("an event's context must be a JSON object")
        return cls(timestamp, name, context)

    @classmethod
    def decode(cls, line: str) -> "Event":
        try:
            entry = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"an event must be one line of JSON: {error}") from None
        return cls.from_json(entry)

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"timestamp": self.timestamp, "name": self.name}
        return entry | {"context": self.context} if self.context else entry

    def encode(self) -> str:
        """The event as one line of JSON, without a line end."""
        return json.dumps(self.to_json(), separators=(",", ":"))


def _finite(text: str) -> float:
    """Refuse NaN and Infinity. Python would read them and write them back, but JSON has neither."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{brief(text)} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
