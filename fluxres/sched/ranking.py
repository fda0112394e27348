"""The order in which the default scheduler tries the waiting jobs.

Urgency comes first. Among equally urgent jobs, the one with the highest score goes first:

    score = weight x (wait + 10 s) / (predicted run time x square root of its share of the machine)

So short and small jobs go early, and every job rises as it waits. The prediction only orders jobs.
What may start beside a reservation depends on limits alone.

Under fair share, users take turns. When a job starts, the scores of its user's later jobs start
again. Otherwise a long backlog would stay ahead of all newcomers by its age.
"""

import heapq
import math
from collections.abc import Hashable, Iterator

from fluxres.model import ResourceSet
from fluxres.model.priority import NEUTRAL_WEIGHT, has_weight, split_priority
from fluxres.sched.queue import Job, Lines
from fluxres.sched.runtimes import SHORTEST_S, RunTimes

_WEIGHT_RANGE = 2.0**16  # So each sixteenth of a weight doubles the score.
_MAX_RATES_PER_USER = 4096


def line_of(job: Job) -> Hashable:
    """Jobs with the same result start in the queue's order."""
    return job.demand, job.duration_s, job.userid, split_priority(job.priority)[0]


class Ranking:
    def __init__(self) -> None:
        self.run_times = RunTimes()
        self._machine = 1, 1, 1, 1  # Its cores, GPUs, memory and nodes.
        self._rates: dict[int, dict[int, float]] = {}  # By user, then by job.
        self._weights: dict[int, tuple[int, float]] = {}  # By priority, with the negated urgency.
        self._turns: dict[int, tuple[int, float]] = {}  # The id and time of each user's last start.

    def set_resources(self, resources: ResourceSet) -> None:
        amounts = resources.ncores, resources.ngpus, resources.memory_bytes, resources.nnodes
        cores, gpus, memory_bytes, nodes = (amount or 1 for amount in amounts)
        self._machine, self._rates = (cores, gpus, memory_bytes, nodes), {}

    def on_started(self, job: Job, now: float) -> None:
        if has_weight(job.priority):
            self._turns[job.userid] = job.id, now
        elif self._turns:
            self._turns.pop(job.userid, None)

    def on_finished(self, job: Job, run_s: float) -> None:
        self.run_times.add(job, run_s)
        self._rates.pop(job.userid, None)

    def order(self, lines: Lines, jobs: list[Job], now: float, overdue_s: float) -> Iterator[Job]:
        """Yield the first jobs of some lines, and the next of a line whose first has started.

        Jobs that have waited `overdue_s` or more come before the others, the oldest first.
        """
        if len(jobs) == 1:  # There is nothing to compare, as in a sweep of equal jobs.
            job: Job | None = jobs[0]
            while job:
                yield job
                job = None if (first := lines.first_like(job)) is job else first
            return
        heap = [self._key(job, now, overdue_s) for job in jobs]
        heapq.heapify(heap)
        while heap:
            yield (job := heapq.heappop(heap)[-1])
            if (first := lines.first_like(job)) and first is not job:
                heapq.heappush(heap, self._key(first, now, overdue_s))

    def _key(self, job: Job, now: float, overdue_s: float) -> tuple[int, bool, float, Job]:
        negated_urgency, weight = self._weights.get(job.priority) or self._weigh(job.priority)
        wait_s = now - job.t_submit
        if wait_s >= overdue_s:
            return negated_urgency, False, -wait_s, job
        if self._turns and (turn := self._turns.get(job.userid)) and turn[0] < job.id:
            wait_s = min(wait_s, now - turn[1])
        rate = ((rates := self._rates.get(job.userid)) and rates.get(job.id)) or self._rate(job)
        return negated_urgency, True, -weight * (wait_s + SHORTEST_S) * rate, job

    def _weigh(self, priority: int) -> tuple[int, float]:
        if len(self._weights) >= _MAX_RATES_PER_USER:
            self._weights.clear()
        urgency, weight = split_priority(priority)
        self._weights[priority] = -urgency, _WEIGHT_RANGE ** (weight - NEUTRAL_WEIGHT)
        return self._weights[priority]

    def _rate(self, job: Job) -> float:
        """How fast the job's score grows."""
        demand, (cores, gpus, memory_bytes, nodes) = job.demand, self._machine
        slot = max(demand.cores / cores, demand.gpus / gpus, demand.memory_bytes / memory_bytes)
        share = max(demand.slots * slot, demand.exclusive * demand.nodes / nodes)
        if len(rates := self._rates.setdefault(job.userid, {})) >= _MAX_RATES_PER_USER:
            rates.clear()
        # Under fair share a newcomer has the benefit of the doubt, as against a user with a past.
        is_new = has_weight(job.priority) and not self.run_times.knows(job.userid)
        run_s = SHORTEST_S if is_new else self.run_times.predict_s(job)
        rates[job.id] = rate = 1 / (run_s * math.sqrt(share))
        return rate
