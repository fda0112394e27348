"""What jobs have used, and what each queue holds now: requests to the `job-manager` service."""

from typing import Annotated, Literal

from msgspec import Meta

from fluxres.wire.typed import Rpc, Seconds, Struct

WAIT_BOUNDS_S = (1, 10, 60, 600, 3600, 4 * 3600, 86400, 7 * 86400)


class UsageRow(Struct):
    """One user's, account's or queue's figures. A ratio is null if nothing was measured for it."""

    name: str  # For a user, the user id.
    jobs: int  # Those that ended in the period. The next four and the waits are about them.
    completed: int
    failed: int
    canceled: int
    timeout: int
    core_hours: float
    gpu_hours: float
    licence_hours: dict[str, float]  # By pool.
    mean_wait_s: float | None
    max_wait_s: float | None
    cpu_efficiency: float | None  # CPU time, over the time of the cores that were held.
    memory_efficiency: float | None  # Peak memory, over what was asked for.
    time_efficiency: float | None  # Run time, over the time limit.


class UsageReport(Struct):
    """`since` and `until` are moved out to midnight, if single jobs are no longer kept there."""

    since: float | None
    until: float | None
    rows: list[UsageRow]  # The most core-hours first.
    total: UsageRow


class Usage(Rpc[UsageReport]):
    """Sums what jobs have used between two times, with the jobs that still run."""

    topic = "job-manager.usage"
    by: Literal["user", "account", "queue"] = "user"
    since: Seconds | None = None
    until: Seconds | None = None


class QueueLoad(Struct):
    name: str  # Empty if the config has no queues.
    is_stopped: bool = False
    is_disabled: bool = False
    queued: int = 0
    running: int = 0
    cores: int = 0  # This and the next two are what its running jobs hold.
    gpus: int = 0
    memory_bytes: int = 0
    ended: dict[str, int] = {}  # noqa: RUF012  By result, since the store was made.
    # How many jobs waited up to 1 s, 10 s, 1 min, 10 min, 1 h, 4 h, 1 d, 7 d, and longer.
    waits: list[int] = []  # noqa: RUF012
    wait_s: float = 0.0  # The sum of those waits.


class QueueLoads(Struct):
    queues: list[QueueLoad]


class WatchQueues(Rpc[QueueLoads]):
    """Each queue's jobs and what they hold, at first and after each change.

    With `access.private-mode`, a guest gets no queues.
    """

    topic = "job-manager.watch-queues"
    batch: Annotated[float, Meta(ge=0, le=3600)] = 0.25  # The least time between two responses.
