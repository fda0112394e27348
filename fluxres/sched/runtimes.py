"""Predicts how long a job will run, from the jobs of its user that have ended."""

import math
from collections.abc import Hashable

from fluxres.sched.queue import Job

SHORTEST_S = 10.0
"""Shorter runs count as this long, as they do in the bounded slowdown."""

_UNKNOWN_S = 3600.0  # For a job without a limit, of a user without a past.
_MAX_KINDS_PER_USER = 1000


class RunTimes:
    """Keeps running averages, in which each new run counts half.

    The averages are of logarithms, because one user's runs range from seconds to days.
    """

    def __init__(self) -> None:
        self.longest_s = 0.0
        self._averages: dict[int, dict[Hashable, float]] = {}  # By user, then by kind of job.

    def add(self, job: Job, run_s: float) -> None:
        if run_s > self.longest_s:
            self.longest_s = run_s
        averages = self._averages.setdefault(job.userid, {})
        if len(averages) > _MAX_KINDS_PER_USER:
            averages.clear()
        new = math.log(run_s if run_s > SHORTEST_S else SHORTEST_S)
        for kind in _kinds_of(job):
            averages[kind] = (averages.get(kind, new) + new) / 2

    def knows(self, userid: int) -> bool:
        return userid in self._averages

    def predict_s(self, job: Job) -> float:
        limit_s = job.duration_s or math.inf
        if averages := self._averages.get(job.userid):
            for kind in _kinds_of(job):
                if average := averages.get(kind):
                    return max(min(math.exp(average), limit_s), SHORTEST_S)
        return max(job.duration_s or _UNKNOWN_S, SHORTEST_S)


def _kinds_of(job: Job) -> tuple[Hashable, ...]:
    """The jobs with the same limit and size tell most, then those with the limit, then all."""
    return (job.duration_s, job.cores), job.duration_s, None
