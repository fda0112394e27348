"""What a broker tells a shell to do, and the messages that pass between the two.

Each message is an array whose first item is its kind.

To the shell:
    "start", Plan
    "signal", number        For the tasks' process groups.
    "end"                   SIGTERM, and SIGKILL after the grace period.
    "limit", seconds        The time that is left, or None for no limit.
    "input", data           The next piece of stdin, once the last was taken. Empty at its end.
                            A list of tasks in its place ends the input of just those.
    "resize", rows, columns
    "allow", size           How large the spool may grow before the tasks must wait.

To the broker:
    "started", default path, endpoint      The endpoint is where the job's other shells join.
    "at", time, message...  A message that has waited, with the time when it was made.
    "moved", default path
    "failed", task, rank, host, wait status
    "raised", type, note, wait status
    "warning", text         For the broker's log.
    "spooled", size
    "taken"                 Every task has had the last piece of stdin.
    "done", Result, whether the shell takes another job
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

PMIX_SERVER_NAME = "fluxres"

Message = Sequence[Any]
Piece = bytes | Sequence[int]  # Of stdin. See "input" above.


class TaskPlan(NamedTuple):
    number: int  # In the job.
    rank: int
    host: str
    command: Sequence[str]  # Empty if it is the job's.
    variables: Mapping[str, str]
    cpus: Sequence[int]  # Empty for no binding.
    paths: Sequence[str]  # By descriptor: the file of stdin, and any stdout or stderr of its own.
    has_pty: bool
    masks_if_confined: Mapping[str, str] = {}  # With `other_gpus` hidden, drivers count anew.


class StreamPlan(NamedTuple):
    """Stdout or stderr. The job's first shell writes it, unless each task has a path for it."""

    target: str  # "file", "default" (the default file), "client", or "task".
    path: str
    label: bool
    whole_lines: bool
    append: bool  # Whether to keep what the file holds.


class LinkPlan(NamedTuple):
    """How a job's shells find each other. The first shell leads, and the others follow."""

    followers: int = 0  # For the leader.
    socket_path: str = ""  # Where to listen, if the other shells are on this machine.
    neighbour: str = ""  # Otherwise: its broker's tcp endpoint, or else its parent's.
    bind: str = ""  # What its broker's endpoint is bound to, if it has one.
    ports: Sequence[int] = ()  # The first and last that it may listen on. Empty for any.
    endpoint: Sequence[str] = ()  # For a follower: what the leader said in "started".
    node: int = 0  # For a follower: its number among the job's nodes.
    is_loose: bool = False  # Whether followers may end without the others, as brokers may.


class MpiPlan(NamedTuple):
    """What a shell needs in order to make one world of the job's tasks."""

    node: int  # This shell's number among the job's.
    hosts: Sequence[str]  # By node.
    task_map: Sequence[Sequence[int]]  # The blocks of RFC 34.
    fanout: int  # Of the tree of shells.
    values: Mapping[str, str]  # What PMI-1 has from the start.
    pmix: bool
    name: str = ""  # Of the world. The first shell makes it up, and only the job knows it.


class GuestPlan(NamedTuple):
    """For a job that runs as another user than the broker. `guest` says how."""

    userid: int
    signed: str  # The job's request. It is empty in an instance that runs as root.
    imp_socket: str
    order: bytes  # What that user's shell makes its own plan from.


class Plan(NamedTuple):
    job_id: int
    size: int  # The number of tasks in the whole job.
    command: Sequence[str]
    cwd: str
    environment: Mapping[str, str]
    variables: Mapping[str, str]  # These win over `environment`, and a task's own over both.
    tasks: Sequence[TaskPlan]
    umask: int | None
    rlimits: Mapping[str, int]
    memory_bytes: int
    time_left_s: float | None
    grace_s: float
    warning: tuple[int, float] | None  # A signal, and how long before the limit it is sent.
    exit_on_error: bool
    exit_timeout_s: float | None
    streams: Sequence[StreamPlan]
    default_path: str
    default_is_ours: bool  # Whether an earlier attempt of the job chose `default_path`.
    spool_path: str  # Empty if the output for a client goes to another shell, as a guest's does.
    keep_bytes: int  # If it is not 0, the spool keeps this much of each stream, and paces no task.
    tmpdir: str  # Empty for none.
    files: Sequence[tuple[str, int, bytes]]  # For the tmpdir: name, permissions and data.
    takes_input: bool
    interactive: bool  # Whether the input is for task 0's terminal alone.
    pty_size: Sequence[int]
    link: LinkPlan
    mpi: MpiPlan | None = None
    cpus: Sequence[int] = ()  # Those that the job is confined to, if it is.
    other_gpus: Sequence[str] = ()  # The device files that it is kept from.
    oom_adjust: int | None = None
    guest: GuestPlan | None = None

    @classmethod
    def unpack(cls, fields: Message) -> "Plan":
        plan = cls(*fields)
        return plan._replace(
            tasks=[TaskPlan(*task) for task in plan.tasks],
            streams=[StreamPlan(*stream) for stream in plan.streams],
            link=LinkPlan(*plan.link),
            mpi=plan.mpi and MpiPlan(*plan.mpi),
            guest=plan.guest and GuestPlan(*plan.guest),
        )


class Result(NamedTuple):
    wait_status: int = 0
    status: int = 0
    peak_memory_bytes: int = 0
    cpu_s: float = 0.0
    all_dead: bool = True
