"""The pool service. rfc/pool.md is its contract."""

from typing import Any

from fluxres.model.pools import TTL_S, Wants
from fluxres.wire.typed import Count, Rpc, Seconds, Struct


class Progress(Struct, omit_defaults=True):
    """The first response has `place` and `since`. The second is the grant, and has the rest."""

    key: str
    place: Count | None = None
    since: float | None = None
    items: dict[str, list[str]] | None = None
    fence: Count | None = None
    ttl: Seconds | None = None


class Acquire(Rpc[Progress]):
    """Wait for a lease on items of pools."""

    topic = "pool.acquire"
    pools: dict[str, Any]  # Counts. The handler checks them, since a bad one is EINVAL.
    ttl: Seconds = TTL_S
    key: str | None = None
    holder: str | None = None
    since: Seconds | None = None
    held: bool = False
    detached: bool = False


class Check(Rpc[None]):
    """Refuses what could never be granted."""

    topic = "pool.check"
    pools: dict[str, Any]


class Renewed(Struct):
    ttl: Seconds


# A holder may send back a whole response of `acquire`, so these two pass over its other keys.
class Renew(Rpc[Renewed], forbid_unknown_fields=False):
    """Keep a lease for another ttl."""

    topic = "pool.renew"
    key: str


class Release(Rpc[None], forbid_unknown_fields=False):
    """End a lease."""

    topic = "pool.release"
    key: str


class LeaseRow(Struct, omit_defaults=True):
    key: str
    holder: str
    job: int | None
    items: list[str]
    fence: Count
    t_grant: float
    lost: str = ""


class PoolRow(Struct, omit_defaults=True):
    size: Count
    usable: Count
    held: Count
    waiting: Count
    leases: list[LeaseRow]
    items: list[str] | None = None  # This and `drained` are absent if the items have no names.
    drained: dict[str, str] | None = None
    provided: bool = False
    error: str = ""


class Pools(Struct):
    pools: dict[str, PoolRow]


class List(Rpc[Pools]):
    """Each pool's supply, leases and queue."""

    topic = "pool.list"


class Watch(Rpc[Pools]):
    """What `pool.list` says, at first and after each change."""

    topic = "pool.watch"


# The rest is private to the job manager.

JOB_PREFIX = "job-"


def job_key(job: int, attempt: int) -> str:
    """Each attempt has a lease of its own, since that of an earlier one may outlast it."""
    return f"{JOB_PREFIX}{job}" + (f".{attempt}" if attempt > 1 else "")


def job_of(key: str) -> int:
    return int(key.removeprefix(JOB_PREFIX).partition(".")[0])


class JobNews(Struct, omit_defaults=True):
    """How a claim stands now. If all but the first two fields are empty, it waits."""

    key: str
    ticket: int  # That of its `Want`, or 0 for a lease that was kept.
    is_offered: bool = False
    items: dict[str, list[str]] | None = None
    fence: int = 0
    lost: str = ""
    never: str = ""


class JobsNews(Struct):
    jobs: list[JobNews]
    pools: dict[str, str]  # How each pool stands, in words.


class FollowJobs(Rpc[JobsNews]):
    """Begins a session, and ends the one before. The first response comes at once."""

    topic = "pool.jobs"
    keep: list[str]  # All other leases of jobs are released.


class Want(Struct, array_like=True):
    key: str
    ticket: int
    job: int
    pools: Wants
    since: float
    kind: int


class UpdateJobs(Rpc[None]):
    """The job manager's changes to the leases of its jobs."""

    topic = "pool.jobs-update"
    release: list[str]
    want: list[Want]
    take: list[str]
    lost: dict[str, str]  # What listings are to say of leases, by key.
