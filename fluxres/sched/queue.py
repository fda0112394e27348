"""The jobs that wait, in order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.jobspec import Demand

DEFAULT_PRIORITY = 16

_Place = tuple[int, int]


class Job(NamedTuple):
    id: int
    demand: Demand
    duration_s: float = 0.0  # The time limit, or 0 for none.
    priority: int = DEFAULT_PRIORITY
    userid: int = 0
    t_submit: float = 0.0


class Queue:
    """Highest priority first, then lowest id. Jobs may be started while it is being iterated."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        self._all: list[_Place] | None = None  # Costly to keep, so not before it is asked for.
        self._alike: dict[tuple[Demand, float], list[_Place]] = {}
        self._firsts: list[_Place] = []  # The first of each list in `_alike`.

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Job]:
        if self._all is None:
            self._all = sorted(map(_place_of, self._jobs.values()))
        return self._walk(self._all)

    def distinct(self) -> Iterator[Job]:
        """Iterate, but skip each job whose demand and duration an earlier, waiting job has."""
        return self._walk(self._firsts)

    def get(self, job_id: int) -> Job | None:
        return self._jobs.get(job_id)

    def add(self, job: Job) -> None:
        place, alike = _place_of(job), self._alike.setdefault((job.demand, job.duration_s), [])
        self._jobs[job.id] = job
        if self._all is not None:
            insort(self._all, place)
        insort(alike, place)
        if alike[0] is place:
            insort(self._firsts, place)
            if len(alike) > 1:
                _drop(self._firsts, alike[1])

    def remove(self, job_id: int) -> None:
        job = self._jobs.pop(job_id)
        place, alike = _place_of(job), self._alike[job.demand, job.duration_s]
        if self._all is not None:
            _drop(self._all, place)
        if alike[0] == place:
            _drop(self._firsts, place)
            if len(alike) > 1:
                insort(self._firsts, alike[1])
        _drop(alike, place)
        if not alike:
            del self._alike[job.demand, job.duration_s]

    def _walk(self, places: list[_Place]) -> Iterator[Job]:
        at = 0
        while at < len(places):
            place = places[at]
            yield self._jobs[place[1]]
            unmoved = at < len(places) and places[at] is place
            at = at + 1 if unmoved else bisect_right(places, place)


def _place_of(job: Job) -> _Place:
    return -job.priority, job.id


def _drop(places: list[_Place], place: _Place) -> None:
    del places[bisect_left(places, place)]
