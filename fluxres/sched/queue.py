"""The waiting jobs, in the order in which they should start."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.jobspec import Demand

DEFAULT_PRIORITY = 16

_SortKey = tuple[int, int]


class Job(NamedTuple):
    id: int
    demand: Demand
    duration_s: float = 0.0  # The time limit, or 0 for none.
    priority: int = DEFAULT_PRIORITY
    userid: int = 0
    t_submit: float = 0.0


class Queue:
    """Highest priority first, then lowest id. Jobs may be started during an iteration."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        # Keeping all jobs sorted is costly, so it begins only when a plugin first iterates over
        # them.
        self._all: list[_SortKey] | None = None
        self._alike: dict[tuple[Demand, float], list[_SortKey]] = {}
        self._firsts: list[_SortKey] = []  # The first of each list in `_alike`.

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Job]:
        if self._all is None:
            self._all = sorted(map(_key_of, self._jobs.values()))
        return self._walk(self._all)

    def distinct(self) -> Iterator[Job]:
        """Iterate, but skip a job if one with the same demand and duration waits ahead of it."""
        return self._walk(self._firsts)

    def get(self, job_id: int) -> Job | None:
        return self._jobs.get(job_id)

    def add(self, job: Job) -> None:
        key, alike = _key_of(job), self._alike.setdefault((job.demand, job.duration_s), [])
        self._jobs[job.id] = job
        if self._all is not None:
            insort(self._all, key)
        insort(alike, key)
        if alike[0] is key:
            insort(self._firsts, key)
            if len(alike) > 1:
                _drop(self._firsts, alike[1])

    def remove(self, job_id: int) -> None:
        job = self._jobs.pop(job_id)
        key, alike = _key_of(job), self._alike[job.demand, job.duration_s]
        if self._all is not None:
            _drop(self._all, key)
        if alike[0] == key:
            _drop(self._firsts, key)
            if len(alike) > 1:
                insort(self._firsts, alike[1])
        _drop(alike, key)
        if not alike:
            del self._alike[job.demand, job.duration_s]

    def _walk(self, keys: list[_SortKey]) -> Iterator[Job]:
        """Iterate over a sorted list that may change between steps."""
        at = 0
        while at < len(keys):
            key = keys[at]
            yield self._jobs[key[1]]
            unmoved = at < len(keys) and keys[at] is key
            at = at + 1 if unmoved else bisect_right(keys, key)


def _key_of(job: Job) -> _SortKey:
    return -job.priority, job.id


def _drop(keys: list[_SortKey], key: _SortKey) -> None:
    del keys[bisect_left(keys, key)]
