"""The state of the job log: the active jobs, and what admins have set. No I/O.

A job leaves memory with its `clean` event. From then on it is a row of the store's derived table.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from fluxres.model.fairshare import decayed
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import job as job_state
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.usage import Ledger, UsageTotals, t_start_of
from fluxres.store import jsontext
from fluxres.store.events import Derived, Record

MAX_ACTIVE_JOBS = 200_000


class Cleanup(msgspec.Struct):
    """Resources that a job has left, and on which its epilog or housekeeping is still to end."""

    job: Job  # As it was submitted. The job itself may end meanwhile.
    allocation: ev.Allocation
    t_start: float
    needs_epilog: bool
    has_begun: bool = False  # Whether `epilog-start` has been posted.


class Settings(msgspec.Struct):
    """All of the state that is no job's. Each checkpoint stores it whole."""

    next_id: int = 1
    submitted: int = 0
    inactive: int = 0  # The ended jobs that are kept.
    stopped: dict[str, str] = msgspec.field(default_factory=dict)  # Reasons, by queue.
    disabled: dict[str, str] = msgspec.field(default_factory=dict)
    cleaning: ev.CleanAfterJobs = ev.CleanAfterJobs()
    cleanups: dict[str, Cleanup] = msgspec.field(default_factory=dict)  # By job id.
    counting: ev.CountUsage = ev.CountUsage()
    # By account and user id: the usage for fair share, and the time at which it was that.
    usage: dict[str, dict[str, tuple[float, float]]] = msgspec.field(default_factory=dict)
    ledger: Ledger = msgspec.field(default_factory=Ledger)  # For `fluxres usage` and metrics.
    scheduler: ev.SchedUse = ev.SchedUse()
    # The leases that outlast their jobs, by key, with the ranks where tasks may be alive.
    lingering: dict[str, str] = msgspec.field(default_factory=dict)


class Owner(NamedTuple):
    """What limits count jobs by."""

    userid: int
    account: str
    queue: str

    @classmethod
    def of(cls, job: Job) -> "Owner":
        return cls(job.userid, job.submission.account, job.submission.queue)


@dataclass
class JobTable:
    settings: Settings = field(default_factory=Settings)
    active: dict[int, Job] = field(default_factory=dict)
    running: dict[int, Job] = field(default_factory=dict)  # The active jobs that hold resources.
    owners: Counter[Owner] = field(default_factory=Counter)  # How many active jobs each has.

    def restore(self, job_id: int, job: Job) -> None:
        job.submission = job_state.shared(job.submission)
        self.active[job_id] = job
        self.count(job, 1)
        if job.running:
            self.running[job_id] = job

    def count(self, job: Job, change: int) -> None:
        self.owners[owner := Owner.of(job)] += change
        if not self.owners[owner]:
            del self.owners[owner]


def apply(table: JobTable, record: Record) -> JobTable:
    settings, job_id = table.settings, record.subject
    if job_id is None:
        _apply_setting(settings, record)
    elif isinstance(record.event, ev.Submit):
        table.active[job_id] = job_state.submitted(job_id, record.event, record)
        table.count(table.active[job_id], 1)
        settings.next_id = max(settings.next_id, job_id + 1)
        settings.submitted += 1
    else:
        job = table.active[job_id]
        if job.submission.pools and (ranks := _unconfirmed_by(record, job)):
            settings.lingering[job.lease_key] = ranks
        if settings.cleanups or settings.cleaning.epilog or settings.cleaning.housekeeping:
            _apply_to_cleanups(settings, record, job)
        if isinstance(record.event, ev.JobspecUpdate):  # It may change the queue.
            table.count(job, -1)
            job_state.apply(job, record)
            table.count(job, 1)
        else:
            job_state.apply(job, record)
        if job.running:
            table.running[job_id] = job
            if isinstance(record.event, ev.Alloc):
                settings.ledger.on_started(job)
        elif table.running.pop(job_id, None) and settings.counting.half_life_s:
            _charge(settings, job)
        if job.state is State.INACTIVE:
            table.count(table.active.pop(job_id), -1)
            if isinstance(record.event, ev.Clean):
                settings.inactive += 1
                settings.ledger.on_ended(job)
    return table


def _apply_to_cleanups(settings: Settings, record: Record, job: Job) -> None:
    scripts, key = settings.cleaning, str(job.id)
    match record.event:
        case ev.Finish() | ev.Requeue() if job.running and (scripts.epilog or scripts.housekeeping):
            bare = Job(job.id, job.submission, job.userid, job.urgency, job.t_submit)
            allocation = job.attempts[-1].held
            settings.cleanups[key] = Cleanup(bare, allocation, record.timestamp, scripts.epilog)
        case ev.EpilogStart() if key in settings.cleanups:
            settings.cleanups[key].has_begun = True
        case ev.EpilogFinish() | ev.Clean() if key in settings.cleanups:
            settings.cleanups[key].needs_epilog = False


def _charge(settings: Settings, job: Job) -> None:
    """For the attempt that has just ended."""
    counting, users = settings.counting, settings.usage.setdefault(job.submission.account, {})
    used, when = users.get(str(job.userid), (0.0, job.t_end))
    used = decayed(used, job.t_end - when, counting.half_life_s)
    used += counting.usage_of(job.attempts[-1].sizes, job.t_end)
    users[str(job.userid)] = used, max(when, job.t_end)


def _unconfirmed_by(record: Record, job: Job) -> str:
    """If the record ends an attempt, the ranks where its processes are not known to be dead."""
    if not (isinstance(record.event, ev.Finish | ev.Requeue) and (attempt := job.running)):
        return ""
    if job.submission.mode == ev.HELD and job.exception:  # Its holder may have had no say.
        return attempt.allocation.ranks
    return ev.attached(record, ev.Outcome).unconfirmed


def _apply_setting(settings: Settings, record: Record) -> None:
    match event := record.event:
        case ev.QueueStart(start=True):
            settings.stopped.pop(event.name, None)
        case ev.QueueStart():
            settings.stopped[event.name] = event.reason
        case ev.QueueEnable(enable=True):
            settings.disabled.pop(event.name, None)
        case ev.QueueEnable():
            settings.disabled[event.name] = event.reason
        case ev.CleanAfterJobs():
            settings.cleaning = event
        case ev.CleanupPart() if cleanup := settings.cleanups.get(str(event.id)):
            cleanup.allocation = ev.attached(record, ev.Allocation)
        case ev.CleanupEnd():
            settings.cleanups.pop(str(event.id), None)
        case ev.CountUsage():
            settings.counting = event
        case UsageTotals():
            settings.ledger.on_stored(event, record)
        case ev.SchedUse():
            settings.scheduler = event
        case ev.LeaseEnd():
            settings.lingering.pop(event.key, None)
        case ev.Purge():
            settings.inactive = event.kept
        case ev.SkipIds():
            settings.next_id = max(settings.next_id, event.next_id)


def _derived_row(table: JobTable, record: Record) -> tuple[Any, ...] | None:
    if not isinstance(record.event, ev.Clean) or record.subject is None:
        return None
    return row_of_ended(table.active[record.subject])


def row_of_ended(job: Job) -> tuple[Any, ...]:
    return job.id, job.result, job.userid, t_start_of(job), job.t_end, jsontext.encode(job)


ENDED_JOBS = Derived(
    "CREATE TABLE derived (subject INTEGER PRIMARY KEY, result, userid, t_start, t_end, job);"
    " CREATE INDEX by_end ON derived (t_end, t_start)",
    _derived_row,
)


def ended_job(text: str) -> Job:
    """The job in the column `job` of the derived table."""
    job = jsontext.decode(text, Job)
    job.state = State.INACTIVE
    return job
