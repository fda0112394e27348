"""How many cores and GPUs, and how much memory, will be free at each time from now on.

A profile adds up all up ranks. So it does not see constraints, or that a job's slots may not fit on
the ranks where the free amounts are. The free list has the last word on whether a job fits.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from fluxres.model import ResourceSet
from fluxres.model.windows import Window, ranks_in
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import NO_CAPACITY, Capacity
from fluxres.sched.freelist import FreeList, Holding
from fluxres.sched.queue import Job

OVERRUN_S = 1.0
"""A job that is past its limit is expected to end this soon."""


class Step(NamedTuple):
    """What is free from `time` until the next step."""

    time: float
    cores: int
    gpus: int
    memory_bytes: int


class Profile:
    """A running job ends at its limit. One without a limit never does."""

    def __init__(
        self, free: FreeList, running: Mapping[int, ResourceSet], windows: Iterable[Window]
    ) -> None:
        self._free, now = free, free.now
        holdings = [
            (end if end > now else now + OVERRUN_S, free.held_by(job_id))
            for job_id, placement in running.items()
            for end in [placement.expiration or math.inf]
        ]
        changes = {now: NO_CAPACITY}
        for start, stop, ranks in _spans(now, free.up, windows):
            for time, amount in _freed(free, holdings, start, stop, ranks):
                changes[time] = changes[time].plus(amount) if time in changes else amount
        changes.pop(math.inf, None)
        self._times = sorted(changes)
        amounts = zip(*(changes[time][:3] for time in self._times), strict=True)
        self._columns = [list(accumulate(column)) for column in amounts]
        self._needs: dict[int, list[tuple[list[int], int]]] = {}

    def __iter__(self) -> Iterator[Step]:
        return map(Step, self._times, *self._columns)

    def earliest(self, job: Job) -> float:
        """The first time from which the job's amounts stay free up to its limit, or infinity."""
        times, duration_s = self._times, job.duration_s or math.inf
        first = checked = 0
        while first < len(times):
            stop = bisect_left(times, times[first] + duration_s, first + 1)
            short = max(_last_below(*need, checked, stop) for need in self._needs_of(job))
            if short < 0:
                return times[first]
            first, checked = short + 1, stop
        return math.inf

    def reserve(self, job: Job, start: float) -> None:
        """Take the job's amounts from `start` up to its limit."""
        self._add(job, start, -1)

    def unreserve(self, job: Job, start: float) -> None:
        self._add(job, start, +1)

    def _add(self, job: Job, start: float, sign: int) -> None:
        first, stop = self._step_at(start), self._step_at(start + (job.duration_s or math.inf))
        for column, amount in self._needs_of(job):
            change = sign * amount
            column[first:stop] = [free + change for free in column[first:stop]]

    def _step_at(self, time: float) -> int:
        """The index of the step that begins at `time`. It is made if there is none."""
        at = bisect_right(self._times, time)
        if time == math.inf or not at:
            return at
        if self._times[at - 1] == time:
            return at - 1
        self._times.insert(at, time)
        for column in self._columns:
            column.insert(at, column[at - 1])
        return at

    def _needs_of(self, job: Job) -> list[tuple[list[int], int]]:
        """The columns of which the job needs some, with how much."""
        if (needs := self._needs.get(job.id)) is None:
            demand = job.demand
            amounts = [demand.slots * n for n in (demand.cores, demand.gpus, demand.memory_bytes)]
            if demand.exclusive and (ranks := self._free.allowed(job)):
                total = self._free.total
                node = total.of(bitset.first(total.cores.smallest(ranks)))
                amounts[0] = max(amounts[0], demand.nodes * node.cores)
            needs = [need for need in zip(self._columns, amounts, strict=True) if need[1]]
            self._needs[job.id] = needs
        return needs


def _last_below(column: list[int], amount: int, start: int, stop: int) -> int:
    for at in range(stop - 1, start - 1, -1):
        if column[at] < amount:
            return at
    return -1


def _spans(
    now: float, up: Bitset, windows: Iterable[Window]
) -> Iterator[tuple[float, float, Bitset]]:
    """Cut the future where a window begins or ends. Yield each part, with its usable ranks."""
    ahead = [window for window in windows if not window.begun and window.end > now]
    edges = {now, math.inf} | {max(time, now) for w in ahead for time in (w.start, w.end)}
    for start, stop in pairwise(sorted(edges)):
        closed = [window for window in ahead if window.start <= start < window.end]
        yield start, stop, up & ~bitset.from_idset(ranks_in(closed)) if closed else up


def _freed(
    free: FreeList, holdings: list[tuple[float, Holding]], start: float, stop: float, ranks: Bitset
) -> Iterator[tuple[float, Capacity]]:
    """How the free amounts of `ranks` change, from nothing before `start` to nothing at `stop`."""
    first = last = free.total.sum_of(ranks)
    for end, (full, _, parts) in holdings:
        if end > start:
            held = free.total.sum_of(full & ranks)
            for rank, share in parts.items():
                if ranks >> rank & 1:
                    held = held.plus(share.capacity())
            first = first.plus(held, -1)
            if end < stop:
                yield end, held
            else:
                last = last.plus(held, -1)
    yield start, first
    yield stop, NO_CAPACITY.plus(last, -1)
