"""The `exec` service: what the job manager and commands ask of it.

A run is one attempt of a job. The job manager talks to rank 0's exec module only, which hides the
tree. Commands talk to the exec module of a job's first rank.
"""

from typing import Any

from msgspec import field

from fluxres.model.idset import EMPTY, IdSet
from fluxres.wire.typed import Count, Rpc, Seconds, Strict, Struct

Key = tuple[int, float]
"""Names a run: the job's id, and when its allocation began, by rank 0's clock. Never used twice."""


class _Order(Strict, tag=True):
    key: Key


class Start(_Order):
    R: dict[str, Any]  # Its expiration is the time limit.
    jobspec: str  # JSON text, without the environment.
    environment: str = "{}"  # JSON text.
    userid: int = 0
    name: str = ""
    cc: int | None = None
    array_id: int = 0  # With `cc`, the first job of its request.
    item: str | None = None  # The job's line in a sweep.
    attempt: int = 1
    variables: dict[str, str] = field(default_factory=dict)  # Such as a lease's.
    attached: bool = False  # Whether output that has no file goes to `exec.output`.
    keep: bool = False  # Whether that output is kept, for any number of readers.
    stdin: bool = False  # Whether the tasks read what `exec.input` brings.
    default_grace_s: Seconds = 2.0  # For a jobspec that sets none.
    append: bool = False  # Keep files that jobs share; after the first attempt, all named files.
    default_path: str = ""  # The `Started.default_path` of an earlier attempt, to append to.
    brokers: bool = False  # One task on each rank, with no binding and no memory limit.
    is_guests: bool = False  # Whether it runs as `userid`, and not as the brokers' user.
    signed: str = ""  # For that, its request as the user signed it, unless the brokers are root's.
    resume: bool = False  # It may have been sent before. It starts only where it never began.


class Cancel(_Order):
    """SIGTERM to all that the run started, and SIGKILL after its grace period."""

    note: str = ""


class Signal(_Order):
    signum: int
    number: int = 0  # If it is not 0, a repeat of this order is ignored.


class Extend(_Order):
    expiration: Seconds  # 0 for no limit.


class Abandon(_Order):
    """These ranks are offline. The run ends on its other ranks, and finishes without them."""

    ranks: IdSet


class Forget(_Order):
    """The run's end is on disk."""


Order = Start | Cancel | Signal | Extend | Abandon | Forget


class Orders(Rpc[None]):
    """Carried out in order. A repeat does no harm, and an order for an unknown run is ignored."""

    topic = "exec.orders"
    orders: list[Order]


class _Report(Struct, tag_field="kind", omit_defaults=True):
    key: Key
    time: float  # By the clock of the node where it happened.


class Started(_Report):
    """The first rank has opened the output files, and has started its tasks."""

    rank: int
    output: str = ""  # Empty for output that goes to the client. Tags of tasks and nodes stay.
    error: str = ""
    default_path: str = ""  # The default file, if a stream goes there. The first byte makes it.


class Moved(_Report):
    """Another job made the default file first, so this run's output has another name."""

    default_path: str


class TaskFailed(_Report):
    """The first task that failed before the run was told to end."""

    task: int
    rank: int
    host: str
    wait_status: int


class Raised(_Report):
    """The first reason that the shells found to end the run. They are ending it already."""

    type: str  # timeout, exec, oom, output, task-exit or node-failure.
    note: str
    wait_status: int = 0  # If it is not 0, the status that the job should show.
    rank: int = 0


class Finished(_Report):
    """The run's last report: its processes are dead, and its output is written."""

    wait_status: int = 0  # The greatest of the tasks' (RFC 21).
    status: int = 0  # The greatest as a shell counts: a signal is 128 plus its number.
    peak_memory_bytes: int = 0  # On the rank where it was greatest.
    cpu_s: float = 0.0
    unconfirmed: IdSet = EMPTY  # The ranks whose processes are not known to be dead.


class Leftover(_Report):
    """A run that the job manager did not want was still alive, and is being ended."""

    name: str
    ranks: IdSet


Report = Started | Moved | TaskFailed | Raised | Finished | Leftover


class Reports(Struct):
    reports: list[Report]


class Follow(Rpc[Reports]):
    """Begins a session, and ends the one before. The first response comes at once.

    Each session repeats a run's reports, until `Forget`. A run that is neither in `keys` nor
    started later in the session is a leftover.
    """

    topic = "exec.follow"
    keys: list[Key]


class Prepare(Rpc[None]):
    """Jobs are to come: get this rank's shells ready."""

    topic = "exec.prepare"


class Settle(Rpc[None]):
    """Answers once this rank has no process of a run that the job manager does not want."""

    topic = "exec.settle"


class Devices(Struct):
    cpus: list[list[int]]  # The kernel's CPU numbers for each of hwloc's cores.
    gpus: list[tuple[Any, ...]] = field(default_factory=list)  # Each a `topology.masks.Gpu`.
    masks: dict[str, str] = field(default_factory=dict)  # Those in the broker's environment.


class Cpus(Rpc[Devices]):
    """The CPUs and GPUs of a rank's machine."""

    topic = "exec.cpus"


class Output(Rpc[bytes]):
    """An attached run's output, to its end. `wire.jobio.unpack_output` reads a response."""

    topic = "exec.output"
    key: Key
    offset: Count = 0  # The total size of the responses that the reader has had.
    follow: bool = True  # If it is false, the stream ends with what has been written so far.


class CloseInput(Rpc[None]):
    """Ends the input of some tasks. The others go on reading."""

    topic = "exec.close-input"
    key: Key
    tasks: IdSet


class Resize(Rpc[None]):
    """Change the size of a job's terminal."""

    topic = "exec.resize"
    key: Key
    rows: Count
    columns: Count


class Read(Rpc[bytes]):
    """The bytes of a file, as a stream. With `follow`, it goes on until that run has finished."""

    topic = "exec.read"
    path: str
    offset: Count = 0
    follow: Key | None = None


class InputMark(Struct):
    offset: int
    number: int


class FindInputMark(Rpc[InputMark]):
    """Where the last numbered piece of a run's input ended, or else all that it has had."""

    topic = "exec.input-mark"
    key: Key


INPUT_TOPIC = "exec.input"
"""Takes a raw payload from `wire.jobio.pack_input`. Bytes that the run has had are ignored."""
