"""The events of the job log, and the data that is attached to some of them.

All of this is stored, so a change is a new store format. The first group is RFC 21's. Flux's
clients pass over the others, which are our own.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from fluxres.model import fairshare
from fluxres.model.constraint import Constraint, decode_constraint
from fluxres.model.document import Field
from fluxres.model.jobspec import Demand
from fluxres.model.pools import Wants
from fluxres.model.shell_options import PerResource
from fluxres.store.events import Event, Record

T = TypeVar("T")

DETACHED, ATTACHED, HELD = "detached", "attached", "held"
MODES = (DETACHED, ATTACHED, HELD)
"""A job's output goes to a file; or to a client that must stay; or the job has no tasks."""

# The types of exception that have a meaning to the job manager. Any other is the job's own fault.
CANCEL, TIMEOUT, NODE_FAILURE, REQUEUE = "cancel", "timeout", "node-failure", "requeue"
PROLOG = "prolog"


class Submission(Struct, frozen=True, gc=False, omit_defaults=True, cache_hash=True):
    """What the job manager must know of a jobspec. The jobs of one request share it.

    The jobspec itself and the environment are blobs in the store, and are read when a job starts.
    """

    jobspec: str  # A digest, as is the next.
    environment: str
    first_id: int  # The jobs of the request have `count` ids from this one on.
    count: int = 1
    mode: str = DETACHED
    stdin: bool = False
    keep: bool = False  # Whether output that has no file is kept, for any number of readers.
    is_guests: bool = False  # Whether the jobs run as their user, and not as the brokers' user.
    signed: str = ""  # The digest of a guest's signed request, where the root service needs one.
    name: str = ""  # Empty if the job is called after its program.
    program: str = ""
    queue: str = ""
    account: str = ""  # Its bank.
    duration_s: float = 0.0
    tasks: int = 1
    per: PerResource | None = None  # If the tasks are counted for each node or core.
    slots: int = 1
    cores: int = 1
    gpus: int = 0
    memory_bytes: int = 0
    nodes: int = 0
    exclusive: bool = False
    constraints: str = "{}"  # RFC 31, as JSON. It includes what the queue requires.
    pools: Wants = ()
    dependencies: tuple[str, ...] = ()  # Their descriptions.
    requeue: int = 0
    retry: int = 0
    keeps_going: bool = False  # Whether it outlives the loss of a node other than its first.
    shares_output: bool = False  # Whether these jobs write to one file, which must be emptied.
    is_too_large: bool = False  # It was accepted though it could not fit. It fails in its turn.
    appends: bool = False  # Whether a file that they may share must not be emptied at all.
    has_default_memory: bool = False  # Whether `memory_bytes` came from its queue.

    @property
    def demand(self) -> Demand:
        return _demand_of(self)


@functools.lru_cache(4096)
def _demand_of(s: Submission) -> Demand:
    amounts = s.slots, s.cores, s.gpus, s.memory_bytes, s.nodes, s.exclusive
    return Demand(*amounts, _constraint_of(s.constraints))


@functools.lru_cache(4096)
def _constraint_of(text: str) -> Constraint:
    return decode_constraint(Field(json.loads(text)))


class Origin(Struct, omit_defaults=True):
    """Attached to `submit` and to `jobspec-update`."""

    submission: Submission
    cc: int | None = None
    item: str | None = None


class Allocation(Struct, gc=False, omit_defaults=True):
    """Attached to `alloc` and `realloc`: R, and the facts of it that a listing shows."""

    ranks: str
    nodelist: str
    nnodes: int
    ncores: int
    ngpus: int
    ntasks: int
    starttime: float
    expiration: float = 0.0  # 0 for none.
    R: dict[str, Any] | None = None  # A job's state drops it once the attempt is over.


class Output(Struct, gc=False, omit_defaults=True):
    """Attached to `start` and `restart`: where the output goes."""

    rank: int  # The rank that writes it.
    stdout: str = ""  # A path, or empty for the attached client.
    stderr: str = ""
    default_path: str = ""  # The default file, if either stream goes there.

    def moved_to(self, path: str) -> "Output":
        streams = (path if old == self.default_path else old for old in (self.stdout, self.stderr))
        return Output(self.rank, next(streams), next(streams), path)


class Outcome(Struct, gc=False, omit_defaults=True):
    """Attached to `finish` and `requeue`: how the tasks of an attempt ended."""

    wait_status: int = 0
    status: int = 0  # As a shell counts: a signal is 128 plus its number.
    peak_memory_bytes: int | None = None
    cpu_s: float | None = None
    unconfirmed: str = ""  # The ranks on which the tasks are not known to be dead.


def attachment_of(value: Struct) -> dict[str, Any]:
    attachment: dict[str, Any] = msgspec.to_builtins(value)
    return attachment


def attached(record: Record, kind: type[T]) -> T:
    return msgspec.convert(record.attachment, kind)


class Submit(Event, frozen=True):
    event_name = "submit"
    userid: int
    urgency: int
    flags: int
    version: int


class Validate(Event, frozen=True):
    event_name = "validate"


class Invalidate(Event, frozen=True):
    """The job is dropped, because the rest of its request could not be stored."""

    event_name = "invalidate"


class DependencyAdd(Event, frozen=True):
    event_name = "dependency-add"
    description: str


class DependencyRemove(Event, frozen=True):
    event_name = "dependency-remove"
    description: str


class Depend(Event, frozen=True):
    event_name = "depend"


class Priority(Event, frozen=True):
    event_name = "priority"
    priority: int


class Urgency(Event, frozen=True):
    event_name = "urgency"
    urgency: int
    userid: int
    note: str = ""  # Why the job manager itself has held the job.


class JobspecUpdate(Event, frozen=True):
    event_name = "jobspec-update"
    duration_s: float | None = field(default=None, name="attributes.system.duration")
    queue: str | None = field(default=None, name="attributes.system.queue")
    job_name: str | None = field(default=None, name="attributes.system.job.name")


class Alloc(Event, frozen=True):
    event_name = "alloc"


class ResourceUpdate(Event, frozen=True):
    event_name = "resource-update"
    expiration: float


class PrologStart(Event, frozen=True):
    event_name = "prolog-start"
    description: str


class PrologFinish(Event, frozen=True):
    event_name = "prolog-finish"
    description: str
    status: int  # A wait status.


class EpilogStart(Event, frozen=True):
    event_name = "epilog-start"
    description: str


class EpilogFinish(Event, frozen=True):
    event_name = "epilog-finish"
    description: str
    status: int


class Start(Event, frozen=True):
    event_name = "start"


class JobException(Event, frozen=True):
    """One of severity 0 is fatal."""

    event_name = "exception"
    type: str
    severity: int
    note: str
    userid: int | None = None
    wait_status: int = 0


class Finish(Event, frozen=True):
    event_name = "finish"
    status: int  # A wait status.


class Release(Event, frozen=True):
    event_name = "release"
    ranks: str
    final: bool


class Free(Event, frozen=True):
    event_name = "free"


class Clean(Event, frozen=True):
    event_name = "clean"


class Memo(Event, frozen=True):
    """Its context has any keys, and so is stored as its attachment."""

    event_name = "memo"


class TaskFailed(Event, frozen=True):
    """The first task of an attempt that failed."""

    event_name = "task-failed"
    task: int
    rank: int
    host: str
    wait_status: int


class OutputMoved(Event, frozen=True):
    """Another job made the default output file first, so this job's has another name."""

    event_name = "output-moved"
    path: str


class Leave(Event, frozen=True):
    """These ranks are no part of the job from now on. A `release` follows once they are free."""

    event_name = "leave"
    ranks: str


class Launch(Event, frozen=True):
    """A held job starts the brokers of a child instance."""

    event_name = "launch"
    command: list[str]


class Interrupt(Event, frozen=True):
    """Takes the place of a fatal exception in a job that will run again. Its tasks are ended."""

    event_name = "interrupt"
    type: str
    note: str
    wait_status: int = 0


class Requeue(Event, frozen=True):
    """Takes the place of `finish` in a job that will run again. The job waits for resources."""

    event_name = "requeue"
    status: int  # A wait status.


class Realloc(Event, frozen=True):
    """`alloc`, for each attempt after the first."""

    event_name = "realloc"


class Restart(Event, frozen=True):
    """`start`, for a job that has started before."""

    event_name = "restart"


class Lease(Event, frozen=True):
    """The job has the items of its pools, for its next or its present attempt."""

    event_name = "lease"
    items: dict[str, list[str]]
    fence: int

    def to_json(self) -> dict[str, Any]:
        return {"items": self.items, "fence": self.fence}


class LeaseReturn(Event, frozen=True):
    """The job has given its items up before it started."""

    event_name = "lease-return"


# The events from here on belong to no job.


class LeaseEnd(Event, frozen=True):
    """A lease that has outlasted its job is over. `userid` is the admin who said so, if one did."""

    event_name = "lease-end"
    key: str
    userid: int | None = None


class QueueStart(Event, frozen=True):
    event_name = "queue-start"
    start: bool
    reason: str = ""
    name: str = ""


class QueueEnable(Event, frozen=True):
    event_name = "queue-enable"
    enable: bool
    reason: str = ""
    name: str = ""


class CountUsage(Event, frozen=True):
    """How usage is counted for fair share from here on. With a half-life of 0, it is not."""

    event_name = "count-usage"
    half_life_s: float = 0.0
    cores_per_gpu: float = 0.0

    def usage_of(self, sizes: Sequence[tuple[float, int, int]], now: float) -> float:
        """Of a run that has lasted until now. `sizes` has its cores and GPUs from each time on."""
        usage, until = 0.0, now
        for start, ncores, ngpus in reversed(sizes):
            cores = ncores + ngpus * self.cores_per_gpu
            part = fairshare.usage_of(cores, until - start, self.half_life_s)
            usage, until = usage + fairshare.decayed(part, now - until, self.half_life_s), start
        return usage


class CleanAfterJobs(Event, frozen=True):
    """Which scripts follow the attempts that end from here on."""

    event_name = "clean-after-jobs"
    epilog: bool = False
    housekeeping: bool = False


class CleanupPart(Event, frozen=True):
    """Some of the nodes are clean and free. It attaches the `Allocation` of the others."""

    event_name = "cleanup-part"
    id: int


class CleanupEnd(Event, frozen=True):
    """The scripts after a job's attempt are done, and its resources are free."""

    event_name = "cleanup-end"
    id: int


class SchedUse(Event, frozen=True):
    """An admin has chosen a scheduler. An empty `choice` ends that."""

    event_name = "sched-use"
    choice: str = ""
    configured: str = ""  # What sched.name was at the time.
    run: str = ""  # When the broker had started that took the request.


class Purge(Event, frozen=True):
    """Ended jobs were dropped, with their events."""

    event_name = "purge"
    kept: int


class SkipIds(Event, frozen=True):
    """The ids below `next_id` may have been given out, in a history that this log lacks."""

    event_name = "skip-ids"
    next_id: int


EVENTS = (
    *(Submit, Validate, Invalidate, DependencyAdd, DependencyRemove, Depend, Priority, Urgency),
    *(JobspecUpdate, Alloc, ResourceUpdate, Start, JobException, Finish, Release, Free, Clean),
    *(Lease, LeaseReturn, LeaseEnd),
    *(PrologStart, PrologFinish, EpilogStart, EpilogFinish, CleanAfterJobs),
    *(CleanupPart, CleanupEnd),
    *(Memo, TaskFailed, OutputMoved, Leave, Launch, Interrupt, Requeue, Realloc, Restart),
    *(QueueStart, QueueEnable, CountUsage, SchedUse, Purge, SkipIds),
)
