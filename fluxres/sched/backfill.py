"""The default scheduler: backfilling, in the order of `ranking`.

Jobs start in that order. The first job that cannot start, the head, gets a reservation at the
earliest time when enough running jobs will have reached their limits. Later jobs may start now if
they do not delay the head. A job that is overdue becomes the head whatever its score, so no job
starves.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from operator import attrgetter

from fluxres.model import IdSet, ResourceSet
from fluxres.model.priority import has_weight
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.freelist import Holding
from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job, Lines
from fluxres.sched.ranking import Ranking, line_of
from fluxres.sched.reservation import Reservation
from fluxres.sched.search import Search
from fluxres.sched.state import Outcome

MAX_PASSED_OVER = 1000
"""A pass compares at most this many jobs. Equal jobs of one user count once."""

_CORES = attrgetter("cores")
_MIN_RENEWAL_S = 1.0
# Making a reservation takes work. Each job that ends pays for this much of it.
_WORK_PER_JOB_END = 4


class Backfill(Scheduler):
    patience_s = 86400.0
    _allows_succession = True  # Of equal jobs, the oldest always goes first.
    _reservation: Reservation | None = None
    _head_since = 0.0
    _renew_at = 0.0
    _by_score = False  # Whether the next start goes by score alone.
    _ended = 0  # How many jobs have ended since the reservation was made.

    def __init__(self, patience_s: float = patience_s) -> None:
        """A job is overdue after `patience_s`, or after half of the longest run seen, if less."""
        if patience_s < 0:
            raise ValueError("patience_s must not be negative")
        self.patience_s = patience_s

    @cached_property
    def _ends(self) -> list[tuple[float, float, int]]:
        """The running jobs, sorted by `_expected_end`."""
        return []

    @cached_property
    def _held(self) -> dict[int, Holding]:
        return {}

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking()

    def schedule(self) -> None:
        lines = self.queue.lines(line_of)
        while (room := self.free.most_cores) and (jobs := self._firsts(lines)):
            if min(map(_CORES, jobs)) > room:
                return
            waiting = len(self.queue)
            if head := self._start_in_order(lines, jobs):
                self._start_behind(head, lines)
            if head or len(self.queue) == waiting:
                return

    def _firsts(self, lines: Lines) -> list[Job]:
        if len(lines) <= MAX_PASSED_OVER:
            return lines.firsts()
        return list(islice(filter(self.free.could_fit, lines), MAX_PASSED_OVER))

    def _start_in_order(self, lines: Lines, jobs: list[Job]) -> Job | None:
        """Start jobs until one must wait, and return that one. Return None if the order changes.

        Under fair share, overdue jobs get only every other start, so a backlog shuts nobody out.
        """
        free, ranking = self.free, self._ranking
        overdue_s = min(self.patience_s, ranking.run_times.longest_s / 2)
        for job in ranking.order(lines, jobs, self.now, math.inf if self._by_score else overdue_s):
            if job.cores <= free.most_cores and (search := free.search(job)).fits():
                self.start(job, self._place(search))
                if self._by_score or (
                    has_weight(job.priority) and self.now - job.t_submit >= overdue_s
                ):
                    self._by_score = not self._by_score
                    return None
            elif free.could_fit(job):
                return job
        return None

    def _start_behind(self, head: Job, lines: Lines) -> None:
        free, room = self.free, self.free.most_cores
        if not (jobs := [j for j in self._firsts(lines) if j.cores <= room and j is not head]):
            return
        reservation = self._reserve(head)
        ahead_s = reservation.time - self.now if reservation.time < math.inf else 0.0
        spare = reservation.most_spare_cores()
        jobs = [job for job in jobs if 0 < job.duration_s <= ahead_s or job.cores <= spare]
        for job in self._ranking.order(lines, jobs, self.now, math.inf):
            if job.cores <= free.most_cores:
                limit = None if 0 < job.duration_s <= ahead_s else reservation.limit
                if (search := free.search(job, limit)).fits():
                    self.start(job, self._place(search))

    def _place(self, search: Search) -> ResourceSet:
        return self.free.place(search.demand, search.fill([search.candidates]))

    def _reserve(self, head: Job) -> Reservation:
        old = self._reservation
        if old is None or old.job[:3] != head[:3]:  # A new priority does not make it another job.
            self._head_since = self.now
        elif not self._is_stale(old):
            return old
        self._reservation = new = self._plan(head)
        self._renew_at = self.now + max(self.now - self._head_since, _MIN_RENEWAL_S)
        self._ended = 0
        reason = "it is first in line, and resources are reserved for it as they come free"
        is_sure = new.time < math.inf and not new.blocked_then & new.ranks
        self.annotate(head, reason, new.time if is_sure else None)
        return new

    def _plan(self, head: Job) -> Reservation:
        """Make a reservation.

        It avoids ranks that would come free too close to their maintenance, if other ranks can hold
        the job.
        """
        first = self._plan_on(head, allowed := self.free.allowed(head))
        if first.blocked_then & first.ranks:
            others = allowed & ~first.blocked_then
            if Search(head.demand, self.free.total, others).fits():
                return self._plan_on(head, others)
        return first

    def _plan_on(self, head: Job, ranks: Bitset) -> Reservation:
        ends = ((self._effective_end(time), -negated_id) for time, _, negated_id in self._ends)
        return Reservation(head, self.free, ranks, ends)

    def _is_stale(self, reservation: Reservation) -> bool:
        """Whether to make the head's reservation again.

        If the awaited jobs have limits, a new reservation is never later than the old one, and is
        often earlier. So it is made again whenever enough jobs have ended to pay for the work.

        Jobs without limits may never end. So other jobs are awaited each time the head's wait has
        doubled. Changing them more often would let a flow of small jobs put the head off for ever.
        """
        if self.now >= self._renew_at or self.free.blocked(reservation.job) != reservation.blocked:
            return True
        return reservation.time < math.inf and self._ended * _WORK_PER_JOB_END >= reservation.size

    def _effective_end(self, end: float) -> float:
        """A job that may run until the instance ends counts as having no limit."""
        return end if 0 < end < (self.resources.expiration or math.inf) else math.inf

    def on_started(self, job_id: int, placement: ResourceSet) -> None:
        insort(self._ends, _expected_end(job_id, placement))
        self._ranking.on_started(self.running_jobs[job_id], placement.starttime)
        self._held[job_id] = held = self.free.held_by(job_id)
        if (reservation := self._reservation) is None:
            return
        if reservation.job.id == job_id:
            self._reservation = None
        elif not reservation.on_started(job_id, self._effective_end(placement.expiration), held):
            self._renew_at = -math.inf

    def on_ended(self, job_id: int, placement: ResourceSet) -> None:
        del self._ends[bisect_left(self._ends, _expected_end(job_id, placement))]
        held = self._held.pop(job_id)
        self._ended += 1
        if self._reservation:
            self._reservation.on_ended(job_id, held)

    def on_finished(self, job: Job, outcome: Outcome) -> None:
        if outcome.result != "requeued":
            self._ranking.on_finished(job, outcome.run_s)

    def on_added(self, resources: ResourceSet) -> None:
        self._ranking.set_resources(self.resources)
        self._recheck(resources.ranks)

    def on_removed(self, ranks: IdSet) -> None:
        self._ranking.set_resources(self.resources)
        self._recheck(ranks)

    def on_down(self, ranks: IdSet, why: Mapping[str, IdSet]) -> None:
        self._recheck(ranks)

    def _recheck(self, changed: IdSet) -> None:
        """Renew the reservation in the next pass, if any of its ranks has changed."""
        if self._reservation and self._reservation.ranks & bitset.from_idset(changed):
            self._renew_at = -math.inf


def _expected_end(job_id: int, placement: ResourceSet) -> tuple[float, float, int]:
    """A sort key: by time limit, and then youngest first.

    A job that has run for long is likely to go on.
    """
    return placement.expiration or math.inf, -placement.starttime, -job_id
