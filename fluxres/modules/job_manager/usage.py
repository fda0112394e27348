"""Sums what ended jobs have used, by day, user, account and queue. No I/O.

The latest sums are part of the job log's state. About once a day they move into an event of their
own, which is about no job, so retention never drops it. A change here is a new store format.
"""

import functools
import math
import time
from bisect import bisect_left

from msgspec import Struct, field

from fluxres.messages.usage import WAIT_BOUNDS_S
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.store.events import Event, Record

_MAX_PENDING = 1000  # Each checkpoint stores the pending sums whole.
_MAX_DAYS = 3660  # What a job used before its last ten years counts on the first of those days.


class Totals(Struct, gc=False, array_like=True):
    """Amounts are in seconds: of a core, of a GPU, of a byte, or of one of a pool's units."""

    day: float = 0.0  # Its midnight, in rank 0's time zone.
    userid: int = 0
    account: str = ""
    queue: str = ""
    completed: int = 0
    failed: int = 0
    canceled: int = 0
    timeout: int = 0
    started: int = 0  # How many of those jobs ran, and so have a wait.
    wait_s: float = 0.0
    max_wait_s: float = 0.0
    core_s: float = 0.0
    gpu_s: float = 0.0
    # Each pair is what was used and what was asked for, of the runs for which both are known.
    cpu_s: float = 0.0
    cpu_asked_s: float = 0.0
    byte_s: float = 0.0
    byte_asked_s: float = 0.0
    run_s: float = 0.0
    run_asked_s: float = 0.0
    pools: dict[str, float] | None = None

    def add(self, other: "Totals") -> None:
        self.completed += other.completed
        self.failed += other.failed
        self.canceled += other.canceled
        self.timeout += other.timeout
        self.started += other.started
        self.wait_s += other.wait_s
        if other.max_wait_s > self.max_wait_s:
            self.max_wait_s = other.max_wait_s
        self.core_s += other.core_s
        self.gpu_s += other.gpu_s
        self.cpu_s += other.cpu_s
        self.cpu_asked_s += other.cpu_asked_s
        self.byte_s += other.byte_s
        self.byte_asked_s += other.byte_asked_s
        self.run_s += other.run_s
        self.run_asked_s += other.run_asked_s
        if other.pools:
            for name, unit_s in other.pools.items():
                self._add_pool(name, unit_s)

    def _add_pool(self, name: str, unit_s: float) -> None:
        self.pools = pools = self.pools or {}
        pools[name] = pools.get(name, 0.0) + unit_s

    def count(self, job: Job) -> None:
        """Count a job that has ended, with its wait."""
        setattr(self, result := job.result, getattr(self, result) + 1)
        if job.attempts:
            self.started += 1
            self.wait_s += (wait_s := wait_of(job))
            self.max_wait_s = max(self.max_wait_s, wait_s)

    def charge(self, job: Job, since: float, until: float) -> None:
        """Add what the job has used between two times. A run that goes on lasts up to `until`."""
        for attempt in job.attempts:
            held = attempt.allocation
            end = attempt.t_end if attempt.outcome else until
            if (span_s := min(end, until) - max(held.starttime, since)) > 0:
                core_s, gpu_s = _held_s(attempt, since, min(end, until))
                self.core_s, self.gpu_s = self.core_s + core_s, self.gpu_s + gpu_s
                for name, units in job.submission.pools:
                    self._add_pool(name, units * span_s)
                if attempt.outcome:
                    self._compare(job.submission, attempt, attempt.outcome, span_s, core_s)

    def _compare(
        self, asked: ev.Submission, attempt: Attempt, used: ev.Outcome, span_s: float, core_s: float
    ) -> None:
        held = attempt.allocation
        part = span_s / (attempt.t_end - held.starttime)
        if asked.duration_s:
            self.run_s += span_s
            self.run_asked_s += part * asked.duration_s
        if asked.mode == ev.HELD:  # What runs in an allocation is not measured.
            return
        if used.cpu_s is not None:
            self.cpu_s += part * used.cpu_s
            self.cpu_asked_s += core_s
        if asked.memory_bytes and used.peak_memory_bytes:  # The peak is that of the fullest node.
            self.byte_s += used.peak_memory_bytes * held.nnodes * span_s
            self.byte_asked_s += asked.memory_bytes * asked.slots * span_s


def _held_s(attempt: Attempt, since: float, until: float) -> tuple[float, float]:
    """The core-seconds and GPU-seconds of a run, which may have given nodes back on its way."""
    core_s = gpu_s = 0.0
    for start, cores, gpus in reversed(attempt.sizes):
        if (span_s := until - max(start, since)) > 0:
            core_s, gpu_s, until = core_s + cores * span_s, gpu_s + gpus * span_s, start
    return core_s, gpu_s


class UsageTotals(Event, frozen=True):
    """The sums that were pending."""

    event_name = "usage-totals"
    rows: list[Totals]


class Stored(Struct, gc=False, array_like=True):
    """Where a `UsageTotals` event is, and the first and the last day of its rows."""

    seq: int
    first_day: float
    last_day: float


class Tally(Struct, gc=False):
    """One queue's counters, for metrics."""

    ended: dict[str, int] = field(default_factory=dict)  # By result.
    waits: list[int] = field(default_factory=lambda: [0] * (len(WAIT_BOUNDS_S) + 1))
    wait_s: float = 0.0


class Ledger(Struct):
    pending: dict[str, Totals] = field(default_factory=dict)
    stored: list[Stored] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)  # By queue.
    first_day: float = 0.0  # The day on which the first of the pending jobs ended.

    def is_due(self, now: float) -> bool:
        """Whether it is time for a `UsageTotals` event."""
        return len(self.pending) >= _MAX_PENDING or day_of(now)[0] != self.first_day

    def on_started(self, job: Job) -> None:
        tally, wait_s = self._tally(job), wait_of(job)
        tally.waits[bisect_left(WAIT_BOUNDS_S, wait_s)] += 1
        tally.wait_s += wait_s

    def on_ended(self, job: Job) -> None:
        ended = self._tally(job).ended
        ended[job.result] = ended.get(job.result, 0) + 1
        day, until = day_of(job.t_end)
        if not self.pending:
            self.first_day = day
        (totals := self._totals(day, job)).count(job)
        start = t_start_of(job)
        for _ in range(_MAX_DAYS):
            if start >= day:
                break
            totals.charge(job, day, until)
            day, until = day_of(day - 1)
            totals = self._totals(day, job)
        totals.charge(job, -math.inf, until)

    def on_stored(self, event: UsageTotals, record: Record) -> None:
        days = [row.day for row in event.rows]
        self.stored.append(Stored(record.seq, min(days), max(days)))
        self.pending = {}

    def _tally(self, job: Job) -> Tally:
        queue = job.submission.queue
        return self.tallies.get(queue) or self.tallies.setdefault(queue, Tally())

    def _totals(self, day: float, job: Job) -> Totals:
        who = job.userid, job.submission.account, job.submission.queue
        if (totals := self.pending.get(key := repr((int(day), *who)))) is None:
            totals = self.pending[key] = Totals(day, *who)
        return totals


def t_start_of(job: Job) -> float:
    """When an ended job first ran. For one that never did, when it ended."""
    return job.attempts[0].allocation.starttime if job.attempts else job.t_end


def wait_of(job: Job) -> float:
    """From when its dependencies were met, until its first start."""
    return max(t_start_of(job) - (job.t_ready or job.t_submit), 0.0)


def day_of(timestamp: float) -> tuple[float, float]:
    """The local midnights before and after a time."""
    return _day_of_minute(timestamp // 60)


@functools.lru_cache(64)
def _day_of_minute(minute: float) -> tuple[float, float]:
    year, month, day = time.localtime(minute * 60)[:3]
    start, end = (time.mktime((year, month, day + n, 0, 0, 0, 0, 0, -1)) for n in (0, 1))
    # Where a clock change skips or repeats midnight, the day must still hold the time.
    return min(start, minute * 60), max(end, minute * 60 + 60)
