"""Which ranks have a window before a given time. One binary search answers for all windows."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import or_

from fluxres.model.windows import Window
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset


class WindowIndex:
    """The windows that keep a job off ranks that are up: maintenance ahead, and reservations.

    A duration of 0 means a job without end.
    """

    def __init__(self, windows: Iterable[Window] = ()) -> None:
        self._windows = sorted((w for w in windows if not w.begun), key=lambda w: w.start)
        self._starts = [window.start for window in self._windows]
        self._ranks = [bitset.from_idset(window.ranks) for window in self._windows]
        self._ranks_of_first = list(accumulate(self._ranks, or_, initial=0))
        self.users = {userid for window in self._windows for userid in window.users}
        self._by_user: dict[int, WindowIndex] = {}

    def __bool__(self) -> bool:
        return bool(self._starts)

    def against(self, userid: int) -> "WindowIndex":
        """These windows, less the user's own reservations."""
        if userid not in self.users:
            return self
        if userid not in self._by_user:
            self._by_user[userid] = WindowIndex(w for w in self._windows if userid not in w.users)
        return self._by_user[userid]

    def reserved_for(self, userid: int, now: float) -> Bitset:
        """The ranks of the user's reservations that are under way."""
        reserved = 0
        for window, ranks in zip(self._windows, self._ranks, strict=True):
            if window.start <= now and userid in window.users:
                reserved |= ranks
        return reserved

    def blocked(self, start: float, duration_s: float) -> Bitset:
        """The ranks that have a window before a job with this start and duration would end."""
        return self._ranks_of_first[self._windows_reached(start, duration_s)]

    def last_start(self, start: float, duration_s: float) -> float:
        """How late the job could start and run into no more windows than at `start`."""
        reached = self._windows_reached(start, duration_s)
        if reached == len(self._starts):
            return math.inf
        return max(self._starts[reached] - duration_s, start)  # Rounding could make it earlier.

    def _windows_reached(self, start: float, duration_s: float) -> int:
        return bisect_left(self._starts, start + (duration_s or math.inf))
