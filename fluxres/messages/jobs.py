"""The `job-manager` service: what commands, schedulers and other modules ask of it."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from fluxres.model.idset import IdSet
from fluxres.wire.typed import Count, Rpc, Seconds, Strict, Struct

Json = dict[str, Any]
Urgency = Annotated[int, Meta(ge=0, le=31)]
RowState = Literal["queued", "running", "completed", "failed", "canceled", "timeout"]

HOLD, DEFAULT_URGENCY, EXPEDITE = 0, 16, 31  # RFC 30.
DEBUG, WAITABLE, NOVALIDATE = 2, 4, 8  # The flags of a `submit` event.
ANY_USER = 2**32 - 1

Flags = Annotated[int, Meta(ge=0, le=DEBUG | WAITABLE | NOVALIDATE, multiple_of=2)]
Severity = Annotated[int, Meta(ge=0, le=7)]


class TaskFailure(Struct, gc=False):
    task: int
    rank: int
    host: str
    wait_status: int


class Row(Struct, gc=False):
    """One job, as `fluxres jobs --json` prints it."""

    id: int
    state: RowState
    phase: str  # Its state in RFC 21, such as DEPEND or CLEANUP.
    reason: str
    status: int | None
    name: str
    userid: int
    cc: int | None
    item: str | None  # Its line in a sweep.
    queue: str
    urgency: int
    attempt: int
    ntasks: int
    nnodes: int
    ncores: int
    ngpus: int
    memory_bytes: int
    ranks: str
    nodelist: str
    t_submit: float
    t_estimate: float | None  # When a job that waits is expected to start.
    t_start: float | None
    t_end: float | None
    expiration: float | None
    first_failure: TaskFailure | None
    pools: dict[str, int] | UnsetType = UNSET  # This and the next are only for a job with pools.
    lease: Json | UnsetType | None = UNSET


class Rows(Struct):
    jobs: list[Row]


class Submitted(Struct):
    id: int  # Of the first job. The others have the next ids.
    count: int


class Submit(Rpc[Submitted]):
    """One job; or one for each id of `cc`; or one for each of `items`. All are queued, or none."""

    topic = "job-manager.submit"
    jobspec: Json
    cc: str = ""
    items: list[str] | None = None  # With `cc`, there is one for each of its ids.
    mode: str = "detached"
    stdin: bool = False
    urgency: Urgency = DEFAULT_URGENCY
    keep: bool = False  # For a detached job: its output is kept for readers, and it takes input.
    flags: Flags = 0
    signed: str = ""  # A guest's `jobspec`, `cc` and `items` in RFC 39's form, in place of those.


class SubmitSigned(Rpc[Submitted]):
    """One job, as Flux's tools submit it. Its output is kept."""

    topic = "job-ingest.submit"
    J: str  # The jobspec, in RFC 39's form.
    urgency: Urgency
    flags: Flags


class List(Rpc[Rows]):
    """The active jobs, `all`, or those of `ids`, in order of id. The other keys narrow that."""

    topic = "job-manager.list"
    all: bool = False
    ids: list[int] | None = None
    states: list[RowState] | None = None  # A state of ended jobs implies `all`.
    name: str | None = None  # A pattern, with the shell's * and ?.
    userid: int | None = None
    queue: str | None = None
    hosts: str | None = None  # The jobs that run or ran on any of these.
    since: Seconds | None = None  # The jobs that had not ended by then. It implies `all`.
    until: Seconds | None = None  # The jobs that had been submitted by then.
    newest: Count | None = None  # Only this many, with the highest ids.


class Wait(Rpc[Rows]):
    """The rows of `count` jobs from `id` on, in that order, as they end."""

    topic = "job-manager.wait"
    id: int
    count: int = 1
    ordered: bool = True  # If it is false, each row comes as soon as its job has ended.


class Reaped(Struct):
    id: int
    success: bool
    errstr: str


class Reap(Rpc[Reaped]):
    """Flux's wait, for a waitable job, or with the id -1 for any. Unlike `Wait` it is no stream."""

    topic = "job-manager.wait"
    id: int


class Overview(Struct):
    queued: int
    running: int
    submitted: int
    busy: IdSet
    jobs: list[Row]  # The first of those that run.


class Watch(Rpc[Overview]):
    """The queue at a glance, at first and after each change."""

    topic = "job-manager.watch"
    ranks: str | None = None  # Count and list only the running jobs that touch these.
    queue: str | None = None  # Count and list only its jobs. `busy` is of all queues.
    rows: Annotated[int, Meta(ge=0, le=1000)] = 20
    batch: Annotated[float, Meta(ge=0, le=3600)] = 0.0  # The least time between two responses.


class Tasks(Struct):
    """Where a job's latest attempt runs or ran: what the requests to `exec` need."""

    rank: int
    key: tuple[int, float]
    output: str  # A file on that rank. It is empty if the stream goes to the attached client.
    error: str


class Attempt(Struct):
    """An earlier attempt of a job that was requeued."""

    nodelist: str
    t_start: float
    t_end: float
    status: int
    reason: str


class Details(Struct):
    row: Row
    mode: str
    takes_input: bool  # Whether any client may give it input, as for a job of stock `flux submit`.
    jobspec: Json  # As updates have left it. It has the environment only if that was asked for.
    R: Json | None
    tasks: Tasks | None
    peak_memory_bytes: int | None  # On the node where it was greatest.
    cpu_s: float | None
    attempts: list[Attempt]


class Lookup(Rpc[Details]):
    topic = "job-manager.lookup"
    id: int
    environment: bool = False


class Entries(Struct):
    events: list[Json]  # RFC 18.


class Eventlog(Rpc[Entries]):
    """A job's RFC 21 events. With `follow`, the stream goes on until `clean`."""

    topic = "job-manager.eventlog"
    id: int
    follow: bool = False
    skip: Count = 0  # How many events the reader has had.


class Ending(Struct):
    state: RowState
    reason: str


class News(Struct, omit_defaults=True):
    """A response of `attach`. It has `number`, and one of the groups of keys after that."""

    number: int

    R: Json | None = None  # An attempt has its resources.
    simulated: bool | None = None
    spread: bool | None = None  # Whether the ranks may be on several machines.
    environment: dict[str, str] | None = None  # The variables of its lease.

    tasks: Tasks | None = None  # Only without `output`.

    stream: int | None = None
    data: bytes | None = None

    failure: TaskFailure | None = None  # Only without `output`. A task failed, and others go on.

    requeued: str | None = None  # Why an attempt has ended, and the job waits again.

    ending: Ending | None = None

    finish: Row | None = None


class Attach(Rpc[News]):
    """Follows a job. An attached or held job is canceled if it has no such stream for 3 s.

    With `output`, rank 0 passes the job's output on. Without, the reader is told `tasks`, and
    asks `exec` there. Then any job may be followed, also one that writes to a file.
    """

    topic = "job-manager.attach"
    id: int
    after: Count | None = None  # The last `number` seen. All but `R` and `data` may come twice.
    output: bool = True


class Stdin(Rpc[None]):
    """Input for every task, through rank 0. Empty data ends it."""

    topic = "job-manager.stdin"
    id: int
    data: str  # base64.
    number: Count = 0  # A client that counts its pieces from 1 may safely send one again.


class Counted(Struct):
    count: int


class Cancel(Rpc[Counted]):
    """All of `ids` or none; or with `all`, every job."""

    topic = "job-manager.cancel"
    ids: list[int] | None = None
    all: bool = False
    note: str = ""
    if_active: bool = False  # Pass over those of `ids` that have ended.


class Kill(Rpc[None]):
    """Sends the tasks a signal."""

    topic = "job-manager.kill"
    id: int
    signum: int
    or_cancel: bool = False  # Whether a job that has no tasks yet is canceled, or this refused.


class Tally(Struct):
    count: int
    errors: int = 0


class KillAll(Rpc[Tally]):
    topic = "job-manager.killall"
    userid: int  # Or `ANY_USER`.
    signum: int
    dry_run: bool = False


class Raise(Rpc[None]):
    """Posts an exception. One of severity 0 ends the job."""

    topic = "job-manager.raise"
    id: int
    type: str
    severity: Severity
    note: str = ""
    wait_status: Annotated[int, Meta(ge=0, le=0xFFFF)] = 0


class RaiseAll(Rpc[Tally]):
    topic = "job-manager.raiseall"
    userid: int  # Or `ANY_USER`.
    states: int  # A mask of RFC 21's states.
    type: str
    severity: Severity
    note: str = ""
    dry_run: bool = False


class Purge(Rpc[Counted]):
    """Drops the jobs that ended longest ago, beyond either limit. A negative limit is none."""

    topic = "job-manager.purge"
    age_limit: float = -1.0
    num_limit: int = -1
    batch: Annotated[int, Meta(ge=1)] = 50  # The most to drop.
    force: bool = False  # Without it, all such jobs are counted, and none is dropped.


class PurgeId(Rpc[Counted]):
    """Drops one job that has ended."""

    topic = "job-manager.purge-id"
    id: int
    force: bool | int = False


class Memo(Rpc[None]):
    """Merges keys into the job's memo. A null removes one."""

    topic = "job-manager.memo"
    id: int
    memo: Json
    volatile: bool = False  # It is stored all the same.


class Requeue(Rpc[None]):
    """Ends a running job's tasks, and queues the job again."""

    topic = "job-manager.requeue"
    id: int


class OldUrgency(Struct):
    old_urgency: int


class SetUrgency(Rpc[OldUrgency]):
    """For a job that waits. An urgency of 0 holds it."""

    topic = "job-manager.urgency"
    id: int
    urgency: Urgency


class Changes(Strict):
    """The keys of a jobspec that may change after its submission."""

    duration_s: Seconds | None = field(default=None, name="attributes.system.duration")
    queue: str | None = field(default=None, name="attributes.system.queue")
    name: str | None = field(default=None, name="attributes.system.job.name")


class Update(Rpc[None]):
    topic = "job-manager.update"
    id: int
    updates: Changes


class Launch(Rpc[None]):
    """Starts a child instance's brokers in a held job. The environment is never stored."""

    topic = "job-manager.launch"
    id: int
    command: list[str]
    environment: dict[str, str]
    signed: str = ""  # For a guest: a jobspec with that command and environment, in RFC 39's form.


class Release(Rpc[None]):
    """The holder of a held job is done with it. The response comes once the job has ended."""

    topic = "job-manager.release"
    id: int
    status: int = 0


class ReleaseLease(Rpc[None]):
    """An admin knows that the tasks of a job whose node was lost are dead."""

    topic = "job-manager.release-lease"
    id: int


class QueueStart(Rpc[None]):
    """While the queue is stopped, jobs are accepted and none starts."""

    topic = "job-manager.queue-start"
    start: bool
    reason: str = ""
    name: str = ""
    all: bool = False
    nocheckpoint: bool = False


class QueueEnable(Rpc[None]):
    """While the queue is disabled, no job is accepted."""

    topic = "job-manager.queue-enable"
    enable: bool
    reason: str = ""
    name: str = ""
    all: bool = False


class QueueState(Struct, omit_defaults=True):
    enable: bool
    start: bool
    queued: int
    running: int
    disable_reason: str | None = None  # Only while it is disabled.
    stop_reason: str = ""
    blocked: str = ""  # "parent", if it is only its parent that is stopped.
    parent: str = ""


class QueueStatus(Rpc[QueueState]):
    topic = "job-manager.queue-status"
    name: str = ""


class QueueNames(Struct):
    queues: list[str]


class QueueList(Rpc[QueueNames]):
    topic = "job-manager.queue-list"


class AllocCounts(Struct):
    queue_length: int  # The jobs that wait for resources, and that the scheduler is not asked for.
    alloc_pending: int  # The jobs that the scheduler has been asked to place.
    running: int


class AllocQuery(Rpc[AllocCounts]):
    topic = "job-manager.alloc-query"


class Drain(Rpc[None]):
    """Answers once no job is active."""

    topic = "job-manager.drain"
    name: str = ""  # Of the only queue that counts.


class Pending(Struct):
    pending: int


class Idle(Rpc[Pending]):
    """Answers once no job holds resources."""

    topic = "job-manager.idle"
    name: str = ""  # Of the only queue that counts.


class Allocations(Struct):
    R: Json


class Allocated(Rpc[Allocations]):
    topic = "job-manager.allocated"


class Stats(Rpc[Json]):
    topic = "job-manager.stats-get"


class SchedUse(Rpc[None]):
    topic = "job-manager.sched-use"
    name: str
    dry_run: bool = False  # Only see that it loads.


class SchedState(Struct):
    name: str
    state: str
    pid: int | None
    restarts: int
    failure: str


class SchedStatus(Rpc[SchedState]):
    topic = "job-manager.sched-status"


class RunningJob(Struct):
    id: int
    priority: int
    userid: int
    t_submit: float
    R: Json


class SchedHello(Rpc[RunningJob]):
    topic = "job-manager.sched-hello"
    partial_ok: bool = field(default=False, name="partial-ok")  # We free no job in parts.


class SchedReady(Rpc[Counted]):
    topic = "job-manager.sched-ready"
    mode: str
    limit: int = 0
    name: str = ""
    succession: bool = False  # Whether the scheduler serves `sched.succession`.


class HelloDetails(Struct):
    R: Json
    jobspec: Json


class SchedLookup(Rpc[HelloDetails]):
    """What Flux's schedulers read from the KVS about a job of a hello that is under way."""

    topic = "job-manager.sched-lookup"
    id: int
