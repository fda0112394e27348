"""What commands ask the job manager about the site's policy."""

from fluxres.wire.typed import Rpc, Struct


class QueueRow(Struct):
    """A queue's state, and the policy that holds in it. A limit that it lacks is null."""

    name: str
    is_default: bool
    parent: str
    enable: bool
    start: bool
    queued: int
    running: int
    nodelist: str
    nnodes: int
    default_duration_s: float | None
    max_duration_s: float | None
    memory_per_core_bytes: int | None
    least: dict[str, int]  # By nnodes, ncores and ngpus, as is the next.
    most: dict[str, int]
    is_restricted: bool  # Whether only some users may submit to it.


class QueueRows(Struct):
    queues: list[QueueRow]


class DescribeQueues(Rpc[QueueRows]):
    """Every queue, in the order of the config, or the one of `name`."""

    topic = "job-manager.queue-describe"
    name: str = ""


class Factor(Struct):
    value: float  # From 0 to 1.
    weight: float


class Share(Struct):
    """Parts of the whole cluster's, from 0 to 1."""

    share: float
    usage: float


class PriorityFacts(Struct):
    """Without fair share, the keys after `userid` are empty."""

    id: int
    priority: int
    urgency: int
    userid: int
    account: str = ""
    weight: float | None = None  # The weighted mean of the two factors.
    fairshare: Factor | None = None
    age: Factor | None = None
    age_s: float | None = None
    of_user: Share | None = None
    of_account: Share | None = None


class ExplainPriority(Rpc[PriorityFacts]):
    """How the priority of a job that waits comes about."""

    topic = "job-manager.priority"
    id: int
