"""The requests and responses of the resource service. rfc/ has their meaning, with examples.

R (RFC 20), graphs and eventlog entries stay `Json`, since `fluxres.model` reads and writes them.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.wire.message import Json
from fluxres.wire.typed import Count, Rpc, Seconds, Strict, Struct

MAX_REASON_BYTES = 8192
MAX_NAME_CHARS = 256
MAX_AHEAD_S = 10 * 366 * 86400.0
MAX_BATCH_S = 3600.0
LATEST_IMPORTED = 2.0**33  # In the year 2242. A time in milliseconds lies beyond it.
DEFAULT_ROWS, MAX_ROWS = 1000, 100_000

# Who may set a drain.
ADMIN, VERIFY, HEALTH, MAINTENANCE, PARENT = "admin", "verify", "health", "maintenance", "parent"
SOURCES = (ADMIN, VERIFY, HEALTH, MAINTENANCE, PARENT)
SICK, ROLL = "sick", "roll"  # No request may name these sources.

OVERWRITE = {"": 0, "update": 0, "overwrite": 1, "force-overwrite": 2}  # RFC 44, by mode.


def check_reason(reason: str) -> None:
    encoded = reason.encode(errors="replace")
    if len(encoded) > MAX_REASON_BYTES:
        raise InputError(f"the reason has {len(encoded)} bytes: the limit is {MAX_REASON_BYTES}")
    if "\0" in reason or encoded.decode() != reason:  # Flux's clients could not read it.
        raise InputError("the reason must be UTF-8 text with no NUL: type it again")


# Drains.


class Terms(Strict, kw_only=True):
    """The keys that an admin's requests share: why, who asks, and for how long."""

    reason: str = ""
    mode: str = ""
    source: str = ADMIN
    by: str = ""  # The person behind the user id, such as the user of sudo.
    deadline: Seconds | None = None  # From now, until the work that still runs is stopped.
    duration: Seconds | None = None  # From now, until the drain lifts itself.
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.mode not in OVERWRITE:
            modes = ", ".join(filter(None, OVERWRITE))
            raise InputError(f"no mode {quote(self.mode)}: use one of {modes}, or none")
        if self.source not in SOURCES:
            raise InputError(f"no source {quote(self.source)}: use one of {', '.join(SOURCES)}")
        check_reason(self.reason)
        if len(self.by) > MAX_NAME_CHARS or not self.by.isprintable():
            raise InputError(f"{quote(self.by)} is no user's name: leave out 'by'")
        if max(self.deadline or 0, self.duration or 0) > MAX_AHEAD_S:
            raise InputError("a drain's timer may lie up to ten years ahead: give a shorter time")
        if self.duration is not None and self.duration <= (self.deadline or 0):
            first = "at once" if self.deadline is None else "before its deadline"
            raise InputError(f"the drain would lift itself {first}: give a longer time")


class Held(Struct):
    """Nodes that stay drained after an undrain."""

    ranks: IdSet
    nodelist: str
    source: str
    why: str


class Done(Struct, omit_defaults=True):
    seq: int
    ranks: IdSet | None = None  # The nodes of a dry run, or those that `only` matched.
    nodelist: str | None = None
    held: list[Held] = field(default_factory=list)


class Drain(Terms, Rpc[Done]):
    """Give nodes no new work. It answers once that is on disk."""

    topic = "resource.drain"
    targets: str


class Down(Drain):
    """Drain nodes, and end the jobs on them."""

    topic = "resource.down"


class Undrain(Terms, Rpc[Done]):
    """Lift drains."""

    topic = "resource.undrain"
    targets: str
    only: str | None = None
    overrule: bool = False
    held: bool = False  # Whether the client reads `held` in the response.


class PastEvent(Strict, array_like=True):
    """A drain or undrain of another eventlog."""

    timestamp: Seconds
    name: Literal["drain", "undrain"]
    ranks: IdSet
    reason: str
    overwrite: Annotated[int, Meta(ge=0, le=2)]

    def __post_init__(self) -> None:
        check_reason(self.reason)
        if not 0 < self.timestamp < LATEST_IMPORTED:
            raise InputError(f"the timestamp {self.timestamp:g} is not in seconds since 1970")


class Imported(Struct):
    seq: int
    events: int
    drained: IdSet
    undrained: IdSet
    kept: IdSet


class Import(Rpc[Imported]):
    """Add the drains and undrains of another eventlog."""

    topic = "resource.import"
    nodelist: str  # The instance's hosts, as the client saw them.
    events: list[PastEvent]
    # The drained hosts that the instance lacks, each with the time and the reason.
    absent: list[tuple[str, Seconds, str]] = field(default_factory=list)
    dry_run: bool = False

    def __post_init__(self) -> None:
        for host, timestamp, reason in self.absent:
            check_reason(host)
            PastEvent(timestamp, "drain", IdSet(), reason, 0)


# Maintenance windows.


class Window(Struct, omit_defaults=True):
    id: int
    ranks: IdSet
    start: float
    end: float
    reason: str
    userid: int
    by: str
    begun: bool
    nodelist: str
    seq: int | None = None  # Only in the response to `maintenance-add`.
    users: tuple[int, ...] = ()  # This and the next are only for a reservation.
    every: float | None = None


class Windows(Struct):
    maintenance: list[Window]


class MaintenanceAdd(Terms, Rpc[Window]):
    """Plan a window in which nodes are out of service."""

    topic = "resource.maintenance-add"
    targets: str
    end: Seconds
    start: Seconds = 0.0
    force: bool = False


class MaintenanceCancel(Terms, Rpc[Done]):
    """Call windows off, or end them early."""

    topic = "resource.maintenance-cancel"
    ids: list[Count]


class MaintenanceList(Rpc[Windows]):
    """The windows that are under way or ahead."""

    topic = "resource.maintenance-list"


class ReservationAdd(MaintenanceAdd, kw_only=True):
    """Keeps nodes for these user ids. With `every`, it recurs after so many seconds."""

    topic = "resource.reservation-add"
    users: list[Count]
    every: Seconds = 0.0


class ReservationCancel(MaintenanceCancel):
    """Calls reservations off: all of `ids`, or none."""

    topic = "resource.reservation-cancel"


class Reservations(Struct):
    reservations: list[Window]


class ReservationList(Rpc[Reservations]):
    """The reservations that are under way or ahead."""

    topic = "resource.reservation-list"


# The supply of pools.


class Pool(Struct, omit_defaults=True):
    size: int
    items: tuple[str, ...] | None = None
    drained: dict[str, str] | None = None  # The reason, by item.
    provided: bool = False


class PoolList(Struct):
    seq: int
    pools: dict[str, Pool]


class Pools(Rpc[PoolList]):
    """The supply of each pool."""

    topic = "resource.pools"


class Supply(Rpc[Done]):
    """An admin sets `size`. The pool module sets `items` to what a provider has lent."""

    topic = "resource.supply"
    pool: str
    size: int | None = None
    items: list[str] | None = None
    dry_run: bool = False


class PoolDrain(Terms, Rpc[Done]):
    """Take named items of a pool out of service."""

    topic = "resource.pool-drain"
    pool: str
    items: list[str]
    targets: str = ""  # What was typed, if the command first tried it as hosts.


class PoolUndrain(PoolDrain):
    """Put named items of a pool back into service."""

    topic = "resource.pool-undrain"
    only: str | None = None
    overrule: bool = False  # Only admins drain items, so these two make no difference.
    held: bool = False


# Which nodes there are.


class Joined(Struct):
    rank: int
    lasting: bool  # Whether this is a system instance.
    level: int
    hostlist: Hostlist


class Join(Rpc[Joined]):
    """Find a rank for a host that joins."""

    topic = "resource.join"
    host: str
    named: bool = True  # Whether a person chose the host's name.
    rank: int | None = None
    force: bool = False


class Resized(Struct, omit_defaults=True):
    seq: int
    keys: list[str] | None = None
    hosts: dict[str, Hostlist] | None = None  # By the kind of change.
    warnings: list[str] | None = None
    impact: dict[str, str] = field(default_factory=dict)  # The fields of `model.impact.Impact`.
    ranks: IdSet | None = None  # The nodes of a removal's dry run.
    nodelist: str | None = None


class Remove(Terms, Rpc[Resized]):
    """Take nodes out of the instance."""

    topic = "resource.remove"
    targets: str
    force: bool = False


class Restored(Struct):
    seq: int
    offline: Hostlist


class Restore(Terms, Rpc[Restored]):
    """Undo the removal of nodes."""

    topic = "resource.restore"
    targets: str


class Reload(Rpc[Resized]):
    """Our command sends `R`. Flux's sends `path`."""

    topic = "resource.reload"
    R: Json | None = None
    graph: Json | None = None
    origin: str = ""
    path: str | None = None
    xml: bool = False
    shrink: bool = False
    force: bool = False
    dry_run: bool = False


class Reconfigure(Rpc[Resized]):
    """Have rank 0 read its config again, and apply it."""

    topic = "resource.reconfigure"
    force: bool = False
    dry_run: bool = False
    userid: Count | None = None  # Of whoever sent `config.reload`.


# Probing.


class Probed(Struct, omit_defaults=True):
    """A rank's answer in one step of probing: `error`, or the keys of that step."""

    error: str = ""
    hostname: str = ""
    input: str = ""
    shape: Json | None = None
    memory: int | None = None
    xml: str = ""  # A digest.
    can_see_gpus: bool | None = None


class Gathered(Struct):
    answers: list[tuple[Probed, IdSet]]


Step = Literal["input", "probe", "hostname"]


class Gather(Rpc[Gathered]):
    """Between brokers: collect what hwloc finds on some ranks."""

    topic = "resource.gather"
    step: Step
    ranks: IdSet


# Streams.


class Since(Strict):
    """Where an earlier stream stopped."""

    epoch: str
    seq: int


class Discovered(Struct, omit_defaults=True):
    seq: int
    ranks: IdSet
    complete: bool
    missing: IdSet
    resources: Json  # In the format that was asked for.
    removed: IdSet | None = None
    pools: dict[str, Pool] | None = None
    inventory_seq: int | None = None
    epoch: str | None = None
    snapshot: bool | None = None


class DiscoverKeys(Strict):
    format: str = "R"
    ranks: str | None = None
    eager: bool = False
    follow: bool = True
    since: Since | None = None


class Discover(DiscoverKeys, Rpc[Discovered]):
    """The resources as R, counts, hwloc XML or JGF. Unknown ranks are probed first."""

    topic = "resource.discover"


class DiscoverByDigest(DiscoverKeys, Rpc[bytes]):
    """Between brokers: `discover`, with its responses in the content cache."""

    topic = "resource.discover-by-digest"


class Availability(Struct, omit_defaults=True):
    seq: int
    inventory_seq: int
    up: IdSet
    down: IdSet
    why: dict[str, IdSet]
    maintenance: list[Window] | None = None
    pools: dict[str, Pool] | None = None
    snapshot: bool | None = None
    epoch: str | None = None


class Monitor(Rpc[Availability]):
    """Which ranks are up and which are down, and then each change."""

    topic = "resource.monitor"
    batch: Seconds = 0.0
    since: Since | None = None

    def __post_init__(self) -> None:
        if self.batch > MAX_BATCH_S:
            raise InputError(f"batch is {self.batch:g} seconds: use {MAX_BATCH_S:g} or less")


class Acquired(Struct, omit_defaults=True):
    up: IdSet | None = None
    down: IdSet | None = None
    shrink: IdSet | None = None
    resources: Json | None = None


class Acquire(Rpc[Acquired]):
    """What a scheduler may use, and each change of that (RFC 28)."""

    topic = "resource.acquire"


class AcquireMute(Rpc[None]):
    """Spare schedulers the news of each rank's going. Flux's shutdown script sends it."""

    topic = "resource.acquire-mute"


class Events(Struct, omit_defaults=True):
    events: list[Json]  # Entries of RFC 18.
    R: Json | None = None
    epoch: str | None = None
    snapshot: bool | None = None


class Journal(Rpc[Events]):
    """The eventlog, and then each new event (RFC 44)."""

    topic = "resource.journal"
    since: Since | None = None


class Sync(Rpc[None]):
    """Answers once all that rank 0 has seen so far is published, and stored if it can be."""

    topic = "resource.sync"


# The present state.


class ShownDrain(Struct, frozen=True, omit_defaults=True):
    timestamp: float
    reason: str
    source: str
    userid: int
    by: str = ""
    deadline: float | None = None
    until: float | None = None


class Statuses(Struct, omit_defaults=True):
    drain: dict[str, ShownDrain]  # By id set, as is `probe_errors`.
    online: IdSet
    offline: IdSet
    exclude: IdSet
    torpid: IdSet
    stopped: IdSet
    pending: IdSet
    unknown: IdSet
    removed: IdSet
    up: IdSet
    allocated: Json
    probe_errors: dict[str, str]
    R: Json
    seq: int | None = None  # These three are only in the present status.
    epoch: str | None = None
    allocated_error: str = ""
    running: bool | None = None  # These two are only in a past one.
    imported: bool | None = None


class Status(Rpc[Statuses]):
    """The nodes as an admin sees them, with their drains."""

    topic = "resource.status"
    drains: bool = True


class StatusByDigest(Rpc[bytes]):
    """Between brokers: `status`, with its response in the content cache."""

    topic = "resource.status-by-digest"
    drains: bool = True


class SchedStatuses(Struct, omit_defaults=True):
    all: Json
    down: Json
    allocated: Json
    allocated_error: str = ""


class SchedStatus(Rpc[SchedStatuses]):
    """All resources, those that are down and those that are allocated, as R."""

    topic = "resource.sched-status"


class Totals(Struct):
    maintenance: list[Window]
    pools: dict[str, Pool]
    seq: int
    inventory_seq: int
    complete: bool
    nodelist: Hostlist
    ranks: IdSet
    up: IdSet
    why: dict[str, IdSet]
    drained_by: dict[str, IdSet]
    oldest_drain: float | None
    ncores: int
    ngpus: int
    memory_bytes: int
    up_ncores: int
    up_ngpus: int
    store_failing: bool


class Summary(Rpc[Totals]):
    """Counts of nodes, cores and GPUs, for metrics."""

    topic = "resource.summary"


class Claim(Struct):
    """What one source says about a node, and whether the instance goes by that."""

    value: str
    source: str
    origin: str
    used: bool


class Explanation(Struct, omit_defaults=True):
    ranks: IdSet
    nodelist: Hostlist
    up: bool
    why: list[str]
    drains: list[Json]  # Each with all that is stored of it.
    facts: dict[str, list[Claim]]
    probe_error: str = ""
    maintenance: list[Window] = field(default_factory=list)


class Explanations(Struct):
    groups: list[Explanation]


class Explain(Rpc[Explanations]):
    """Why nodes are down, and which source gave each of their facts."""

    topic = "resource.explain"
    targets: str


class CompactGraph(Struct):
    graph: Json | None
    nodelist: Hostlist
    removed: IdSet


class Graph(Rpc[CompactGraph]):
    """The graph above the nodes, in a compact form."""

    topic = "resource.graph"


class Check(Struct, omit_defaults=True):
    period: float
    timeout: float
    cap: int
    last: float | None  # When results were last judged.
    command: tuple[str, ...] = ()  # Guests do not get it.


class Fault(Struct):
    idset: IdSet
    output: str


class HealthStatus(Struct):
    passing: IdSet
    failing: IdSet
    pending: IdSet
    drained: IdSet
    flapping: IdSet
    never_passed: IdSet
    capped: IdSet
    check: Check | None
    nodelist: Hostlist
    faults: list[Fault]
    sick: IdSet
    suspected: IdSet
    deaths: int  # This and the next count from the start of rank 0.
    self_drains: dict[str, int]  # By cause.


class Health(Rpc[HealthStatus]):
    """The health check, and which nodes fail it."""

    topic = "resource.health"


class SickDrained(Struct):
    drained: IdSet  # The cap has spared the others.


class DrainSick(Rpc[SickDrained]):
    """Drain nodes under the health cap, until an admin lifts that. Guests can read the reason."""

    topic = "resource.drain-sick"
    ranks: IdSet
    reason: str
    cause: Literal["deaths", "jobs", "prolog", "epilog", "housekeeping"]

    def __post_init__(self) -> None:
        check_reason(self.reason)


class Suspect(Rpc[None]):
    """Keep a rank pending for as long as this stream is open, if the health cap leaves room."""

    topic = "resource.suspect"
    rank: Count


# Racks and other groups.


class Members(Struct):
    ranks: IdSet
    nodelist: Hostlist


class Grouped(Struct):
    groups: dict[str, Members]


class Groups(Rpc[Grouped]):
    """The groups of one type, such as rack, or those of some names that are no node's property."""

    topic = "resource.groups"
    type: str = ""
    names: list[str] | None = None


# The past.

LATEST = 2.0**37  # In the year 6325. Later times are cut to this.


def _check_question(since: float, until: float, key: str, rows: int) -> None:
    if not 1 <= rows <= MAX_ROWS:
        raise InputError(f"{key} must be from 1 to {MAX_ROWS}, and {brief(rows)} is not")
    if since > until:
        raise InputError("since is later than until: swap them")


class PastEvents(Struct):
    events: list[Json]  # Entries of RFC 18, each with the `nodelist` that it is about.
    more: bool


class History(Rpc[PastEvents]):
    """The past events of some nodes. Times are seconds since 1970."""

    topic = "resource.history"
    targets: str
    since: Seconds = 0.0
    until: Seconds = LATEST
    limit: int = DEFAULT_ROWS

    def __post_init__(self) -> None:
        _check_question(self.since, self.until, "limit", self.limit)


class StatusAt(Rpc[Statuses]):
    """What `resource.status` would have said at a past time."""

    topic = "resource.status-at"
    time: Seconds


class Loss(Struct):
    cause: str
    source: str | None
    reason: str
    node_hours: float


class NodeLoss(Struct):
    host: str
    node_hours: float
    outages: int


class GroupLoss(Struct):
    name: str
    availability: float | None
    node_hours: float
    outages: int


class Repairs(Struct):
    repairs: int
    mean_s: float | None = None
    median_s: float | None = None
    p90_s: float | None = None
    max_s: float | None = None


class Account(Struct):
    since: float
    until: float
    truncated: bool
    imported_s: float
    not_running_s: float
    not_running_planned_s: float
    not_running_unplanned_s: float
    availability: float | None
    node_hours: dict[str, float]
    by_reason: list[Loss]
    worst_nodes: list[NodeLoss]
    outages: int
    time_to_repair: Repairs
    groups: list[GroupLoss] | None = None


class Report(Rpc[Account]):
    """Availability and lost node-hours over a period."""

    topic = "resource.report"
    since: Seconds = 0.0
    until: Seconds = LATEST
    top: int = DEFAULT_ROWS
    targets: str | None = None
    by: str = ""  # A type of group, such as rack.

    def __post_init__(self) -> None:
        _check_question(self.since, self.until, "top", self.top)
