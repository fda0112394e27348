"""The jobs that the scheduler has been asked about, and has yet to answer for. No I/O."""

import functools
from typing import NamedTuple

from pyroaring import BitMap64

from fluxres.model.jobspec import Demand
from fluxres.modules.job_manager.job import Job


class _Kind(NamedTuple):
    """All that the scheduler was told of a job, and that could put it before another."""

    priority: int | None
    userid: int
    demand: Demand
    duration_s: float


_shared_kind = functools.lru_cache(64)(_Kind)  # One copy serves a sweep.


class AskedJobs:
    def __init__(self) -> None:
        self._kinds: dict[int, _Kind | None] = {}  # By job. None if the request was withdrawn.
        self._lines: dict[_Kind, BitMap64] = {}  # The jobs of each kind.

    def __len__(self) -> int:
        return len(self._kinds)

    def __contains__(self, job_id: int) -> bool:
        return job_id in self._kinds

    def priority_of(self, job_id: int) -> int | None:
        """As the scheduler was told it. None unless the job has a request that still stands."""
        return kind.priority if (kind := self._kinds.get(job_id)) else None

    def first_of_equals(self) -> int | None:
        """The oldest job, if all are of one kind."""
        return next(iter(self._lines.values())).min() if len(self._lines) == 1 else None

    def add(self, job: Job) -> None:
        """Also for a job whose priority has changed."""
        self.remove(job.id)
        asked = job.submission
        kind = _shared_kind(job.priority, job.userid, asked.demand, asked.duration_s)
        self._kinds[job.id] = kind
        self._lines.setdefault(kind, BitMap64()).add(job.id)

    def withdraw(self, job_id: int) -> None:
        self.remove(job_id)
        self._kinds[job_id] = None

    def remove(self, job_id: int) -> bool:
        """Returns whether the job had a request that still stood."""
        if kind := self._kinds.pop(job_id, None):
            (line := self._lines[kind]).remove(job_id)
            if not line:
                del self._lines[kind]
        return kind is not None
