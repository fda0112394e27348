"""The maintenance that lies ahead, indexed so that a search never visits windows one by one."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import or_

from fluxres.model.windows import Window
from fluxres.sched import bits
from fluxres.sched.bits import Bits


class Outlook:
    """A duration of 0 has no end. A window counts until the instance says that it has begun."""

    def __init__(self, windows: Iterable[Window] = ()) -> None:
        ahead = sorted((w for w in windows if not w.begun), key=lambda window: window.start)
        self._starts = [window.start for window in ahead]
        self._in_first = list(accumulate((bits.from_idset(w.ranks) for w in ahead), or_, initial=0))

    def overrun(self, start: float, duration_s: float) -> Bits:
        """The ranks that have maintenance before such a job would end."""
        return self._in_first[self._reached(start, duration_s)]

    def last_start(self, start: float, duration_s: float) -> float:
        """The latest start at which the job would still run into no further window."""
        reached = self._reached(start, duration_s)
        if reached == len(self._starts):
            return math.inf
        return max(self._starts[reached] - duration_s, start)  # Rounding could make it earlier.

    def _reached(self, start: float, duration_s: float) -> int:
        return bisect_left(self._starts, start + (duration_s or math.inf))
