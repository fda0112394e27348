"""What a scheduler asks of the `job-manager` service beyond RFC 27, and what a replay reads."""

from typing import Literal

from fluxres.wire.typed import Rpc, Seconds, Struct


class Preempt(Rpc[None]):
    """Ends the tasks of running jobs, and queues the jobs again.

    It passes over a job that has ended meanwhile, or that was not submitted with `requeue`.
    """

    topic = "job-manager.sched-preempt"
    ids: list[int]


class PastJob(Struct, gc=False, omit_defaults=True):
    """What an ended job asked for, and how its last run went."""

    id: int
    userid: int
    urgency: int
    t_submit: float  # For a job with dependencies, when they were met.
    result: Literal["completed", "failed", "canceled", "timeout"]
    queue: str = ""
    account: str = ""
    duration_s: float = 0.0
    slots: int = 1
    cores: int = 1
    gpus: int = 0
    memory_bytes: int = 0
    nodes: int = 0
    exclusive: bool = False
    constraints: str = "{}"  # RFC 31, as JSON.
    preemptible: bool = False
    wait_s: float = 0.0
    run_s: float | None = None  # None if it never ran.


class PastJobs(Struct):
    jobs: list[PastJob]


class History(Rpc[PastJobs]):
    """The ended jobs that are still kept and were submitted between two times, in order of id."""

    topic = "job-manager.history"
    since: Seconds | None = None
    until: Seconds | None = None
