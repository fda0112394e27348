"""Which ranks have maintenance before a given time. One binary search answers for all windows."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import or_

from fluxres.model.windows import Window
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset


class WindowIndex:
    """The windows that the instance has not yet begun. A duration of 0 means a job without end."""

    def __init__(self, windows: Iterable[Window] = ()) -> None:
        ahead = sorted((w for w in windows if not w.begun), key=lambda window: window.start)
        self._starts = [window.start for window in ahead]
        self._ranks_of_first = list(
            accumulate((bitset.from_idset(w.ranks) for w in ahead), or_, initial=0)
        )

    def __bool__(self) -> bool:
        return bool(self._starts)

    def blocked(self, start: float, duration_s: float) -> Bitset:
        """The ranks that have maintenance before a job with this start and duration would end."""
        return self._ranks_of_first[self._windows_reached(start, duration_s)]

    def last_start(self, start: float, duration_s: float) -> float:
        """How late the job could start and run into no more windows than at `start`."""
        reached = self._windows_reached(start, duration_s)
        if reached == len(self._starts):
            return math.inf
        return max(self._starts[reached] - duration_s, start)  # Rounding could make it earlier.

    def _windows_reached(self, start: float, duration_s: float) -> int:
        return bisect_left(self._starts, start + (duration_s or math.inf))
