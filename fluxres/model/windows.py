"""Windows: spans of time in which some ranks are for maintenance, or reserved for some users."""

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
    # Only a reservation has users. It never counts as begun, since it drains nothing.
    users: tuple[int, ...] = ()
    every: float = 0.0  # The seconds from its start to its next one, if it recurs.

    @property
    def title(self) -> str:
        return f"{'reservation' if self.users else 'maintenance'} {self.id}"

    def to_json(self) -> dict[str, Any]:
        entry = self._asdict() | {"ranks": str(self.ranks), "users": list(self.users)}
        if not self.users:
            del entry["users"], entry["every"]
        return entry

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Window":
        window = cls(**{name: entry[name] for name in cls._fields if name in entry})
        return window._replace(ranks=IdSet.parse(entry["ranks"]), users=tuple(window.users))


def overrun(
    windows: Iterable[Window], now: float, duration_s: float, userid: int | None = None
) -> list[Window]:
    """The windows that a job would run into if it started now. A duration of 0 has no end.

    A reservation does not count if it is for the job's user.
    """
    end = now + (duration_s or math.inf)
    return [
        window
        for window in windows
        if not window.begun
        and window.start < end
        and now < window.end
        and userid not in window.users
    ]


def ranks_in(windows: Iterable[Window]) -> IdSet:
    return IdSet.union_of(window.ranks for window in windows)
