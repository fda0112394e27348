"""One job's state, which follows from its events by `apply`. No I/O and no clock."""

import enum
import functools
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fluxres.messages.jobs import RowState, TaskFailure
from fluxres.messages.pool import job_key
from fluxres.model.idset import IdSet
from fluxres.model.templates import render_name
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.events import Allocation, Outcome, Output, Submission, attached
from fluxres.process.tree import shell_status
from fluxres.store.events import Record


class State(enum.IntEnum):
    """RFC 21's states, in their order. A job that is requeued goes from RUN back to SCHED."""

    NEW = 1
    DEPEND = 2
    PRIORITY = 3
    SCHED = 4
    RUN = 5
    CLEANUP = 6
    INACTIVE = 7

    @property
    def bit(self) -> int:
        """Its number in Flux's requests."""
        return 1 << (self - 1)


class Cause(Struct, gc=False, omit_defaults=True):
    """Why a job, or one attempt of it, was ended early."""

    type: str
    note: str
    wait_status: int = 0
    severity: int = 0  # Any other than 0 ends nothing.


class Attempt(Struct, gc=False, omit_defaults=True):
    """One allocation of a job, and what its tasks did there."""

    allocation: Allocation
    is_in_prolog: bool = False
    has_started: bool = False
    output: Output | None = None
    brokers: list[str] | None = None  # The command that a held job has launched.
    first_failure: TaskFailure | None = None
    left: str = ""  # The ranks that have left it while it ran.
    rest: Allocation | None = None  # What it holds after some of those were freed.
    shrinks: tuple[tuple[float, int, int], ...] = ()  # When, and the cores and GPUs that it kept.
    interruption: Cause | None = None
    outcome: Outcome | None = None  # None until the attempt is over.
    t_end: float = 0.0

    @property
    def held(self) -> Allocation:
        """A copy of what it holds now, with its R."""
        return replace(self.rest or self.allocation, expiration=self.allocation.expiration)

    @property
    def sizes(self) -> tuple[tuple[float, int, int], ...]:
        """The cores and GPUs that it has held, from each time on."""
        first = self.allocation
        return (first.starttime, first.ncores, first.ngpus), *self.shrinks

    @property
    def status(self) -> int:
        """As a shell counts it, once the attempt is over."""
        if self.interruption and self.interruption.wait_status:
            return shell_status(self.interruption.wait_status)
        return self.outcome.status if self.outcome else 0

    @property
    def reason(self) -> str:
        return self.interruption.note if self.interruption else _describe(self.status)


# The garbage collector would stall the loop if it had to visit 200,000 of these.
class Job(Struct, gc=False, omit_defaults=True):
    id: int
    submission: Submission
    userid: int
    urgency: int
    t_submit: float
    cc: int | None = None
    item: str | None = None
    state: State = State.NEW
    dependencies: tuple[str, ...] = ()  # Those that are not met yet.
    priority: int | None = None  # None until it has been worked out for the present urgency.
    hold_note: str = ""
    attempts: tuple[Attempt, ...] = ()
    exception: Cause | None = None  # The first fatal one.
    lease: ev.Lease | None = None
    warning: Cause | None = None  # The most severe of the other exceptions.
    flags: int = 0
    memo: dict[str, Any] | None = None
    changes: int = 0  # How many events its user has asked for.
    t_ready: float = 0.0  # When its dependencies were met.
    t_end: float = 0.0
    # Which of the events `finish`, `release` and `free` have been posted.
    is_finished: bool = False
    is_released: bool = False
    is_freed: bool = False

    @property
    def name(self) -> str:
        if "{" not in (name := self.submission.name):
            return name or self.submission.program
        return render_name(name, self.id, self.cc, self.item)

    @property
    def running(self) -> Attempt | None:
        """The attempt that holds resources now."""
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome is None else None

    @property
    def is_in_prolog(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].is_in_prolog

    @property
    def lease_key(self) -> str:
        """Names the lease of the attempt that runs, or else of the next."""
        return job_key(self.id, len(self.attempts) + (self.running is None))

    @property
    def has_started(self) -> bool:
        return any(attempt.has_started for attempt in self.attempts)

    @property
    def ending(self) -> Cause | None:
        """Why the job's tasks must end, if they must."""
        return self.exception or (running.interruption if (running := self.running) else None)

    def may_run_again(self, cause: str) -> bool:
        """Whether it has asked for another attempt, after one that ends for this type of cause."""
        if cause in (ev.CANCEL, ev.TIMEOUT, ev.REQUEUE, ev.PROLOG):
            return cause in (ev.REQUEUE, ev.PROLOG)
        past = [a.interruption.type if a.interruption else "" for a in self.attempts[:-1]]
        node_failures = past.count(ev.NODE_FAILURE)
        if cause == ev.NODE_FAILURE:
            return node_failures < self.submission.requeue
        others = node_failures + past.count(ev.REQUEUE) + past.count(ev.PROLOG)
        return len(past) - others < self.submission.retry

    @property
    def status(self) -> int:
        """The exit status of a job that has ended. It is 0 only if the job completed."""
        if self.exception and self.exception.wait_status:
            return shell_status(self.exception.wait_status)
        return (self.attempts[-1].status if self.attempts else 0) or int(self.exception is not None)

    @property
    def wait_status(self) -> int:
        """What its `finish` event says."""
        is_imposed = not self.attempts or (self.exception and self.exception.wait_status)
        return (self.status if is_imposed else self.attempts[-1].status) << 8

    @property
    def result(self) -> RowState:
        """How a job has ended, or will."""
        if self.exception:
            return _RESULTS.get(self.exception.type, "failed")
        return "failed" if self.status else "completed"

    @property
    def reason(self) -> str:
        """Why a job that has ended did not complete."""
        if self.exception:
            kind = self.exception.type
            return self.exception.note or ("canceled" if kind == ev.CANCEL else f"exception {kind}")
        return _describe(self.status)


_RESULTS: dict[str, RowState] = {ev.CANCEL: "canceled", ev.TIMEOUT: "timeout"}


def _describe(status: int) -> str:
    if status > 128:
        return f"exit status {status} (signal {status - 128})"
    return f"exit status {status}" if status else ""


@functools.lru_cache(64)
def shared(submission: Submission) -> Submission:
    """An equal submission that other jobs have already, so that one copy serves them all."""
    return submission


def submitted(job_id: int, submit: ev.Submit, record: Record) -> Job:
    origin = attached(record, ev.Origin)
    who = submit.userid, submit.urgency, record.timestamp
    return Job(job_id, shared(origin.submission), *who, origin.cc, origin.item, flags=submit.flags)


def apply(job: Job, record: Record) -> None:
    """Change the job as its next event says."""
    match event := record.event:
        case ev.Validate():
            job.state = State.DEPEND
        case ev.Depend():
            job.state, job.t_ready = State.PRIORITY, record.timestamp
        case ev.Priority():
            job.priority = event.priority
            if job.state is State.PRIORITY:
                job.state = State.SCHED
        case ev.Alloc() | ev.Realloc():
            job.state = State.RUN
            job.attempts += (Attempt(attached(record, Allocation)),)
        case ev.Start() | ev.Restart():
            job.attempts[-1].has_started = True
            job.attempts[-1].output = attached(record, Output) if record.attachment else None
        case ev.Finish():
            if not (job.attempts or job.exception):  # Only in a store that was recovered.
                job.exception = Cause("store", "some of its events were lost")
            _end_attempt(job, record)
            job.state, job.is_finished = State.CLEANUP, True
        case ev.Leave():
            attempt = job.attempts[-1]
            attempt.left = str(IdSet.parse(attempt.left) | IdSet.parse(event.ranks))
        case ev.Release(final=False) if job.running and record.attachment:
            job.attempts[-1].rest = rest = attached(record, Allocation)
            job.attempts[-1].shrinks += ((record.timestamp, rest.ncores, rest.ngpus),)
        case ev.Release():
            job.is_released = True
        case ev.Free():
            job.is_freed = True
        case ev.Clean() | ev.Invalidate():
            job.state = State.INACTIVE
        case ev.JobException(severity=0) if job.exception is None:
            job.exception = Cause(event.type, event.note, event.wait_status)
            job.state, job.t_end = State.CLEANUP, record.timestamp
        case ev.JobException() if event.severity:
            job.changes += 1
            if job.warning is None or event.severity < job.warning.severity:
                job.warning = Cause(event.type, event.note, severity=event.severity)
        case ev.Memo():
            job.memo, job.changes = merged(job.memo, record.attachment or {}), job.changes + 1
        case ev.DependencyAdd():
            job.dependencies += (event.description,)
        case ev.DependencyRemove():
            job.dependencies = tuple(d for d in job.dependencies if d != event.description)
        case ev.Urgency():
            job.urgency, job.priority, job.hold_note = event.urgency, None, event.note
            job.changes += 1
        case ev.JobspecUpdate():
            job.submission = attached(record, ev.Origin).submission
            job.changes += 1
        case ev.ResourceUpdate():
            job.attempts[-1].allocation.expiration = event.expiration
        case ev.TaskFailed():
            failure = TaskFailure(event.task, event.rank, event.host, event.wait_status)
            job.attempts[-1].first_failure = failure
        case ev.OutputMoved() if output := job.attempts[-1].output:
            job.attempts[-1].output = output.moved_to(event.path)
        case ev.Launch():
            job.attempts[-1].brokers = event.command
        case ev.Interrupt():
            job.attempts[-1].interruption = Cause(event.type, event.note, event.wait_status)
        case ev.Requeue():
            _end_attempt(job, record)
            job.state, job.lease = State.SCHED, None
        case ev.PrologStart() | ev.PrologFinish():
            job.attempts[-1].is_in_prolog = isinstance(event, ev.PrologStart)
        case ev.Lease():
            job.lease = event
        case ev.LeaseReturn():
            job.lease = None


def merged(old: object, new: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, and a null removes a key."""
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in new.items():
        result[key] = merged(result.get(key), value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


def _end_attempt(job: Job, record: Record) -> None:
    if attempt := job.running:
        attempt.outcome, attempt.allocation.R = attached(record, Outcome), None
        attempt.is_in_prolog = False
        attempt.rest = None
        job.t_end = attempt.t_end = record.timestamp
