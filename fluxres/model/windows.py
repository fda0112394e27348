"""Maintenance windows: spans of time in which some ranks must be empty."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fluxres.model.idset import IdSet


class Window(NamedTuple):
    id: int
    ranks: IdSet
    start: float  # Seconds since the epoch, as is the end.
    end: float
    reason: str = ""
    userid: int = 0
    by: str = ""
    begun: bool = False  # Once it has begun, a drain keeps jobs off its ranks.

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"ranks": str(self.ranks)}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Window":
        return cls(*(entry[name] for name in cls._fields))._replace(
            ranks=IdSet.parse(entry["ranks"])
        )


def overrun(windows: Iterable[Window], now: float, duration_s: float) -> list[Window]:
    """The windows that a job would run into if it started now. A duration of 0 has no end."""
    end = now + (duration_s or math.inf)
    return [
        window for window in windows if not window.begun and window.start < end and now < window.end
    ]


def ranks_in(windows: Iterable[Window]) -> IdSet:
    return IdSet.union_of(window.ranks for window in windows)
