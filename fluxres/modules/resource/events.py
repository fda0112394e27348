"""The events of the resource eventlog (RFC 44). rfc/eventlog.md tells what each means.

These are stored, so a field may be added, but never renamed or given another meaning. A `nodelist`
stays text, since few readers need it and a long one is slow to parse.
"""

import functools

from fluxres.messages.roll import Mode, Step
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.store.events import Event

# The causes of an undrain.
EXPIRED = "expired"  # The drain has lifted itself.
MATCHED = "matched"  # The drains were picked by their reason.
OVERRULED = "overruled"  # An admin has lifted the drains of every source.

RELOAD = "reload"  # The cause of a join or removal, and a method of `resource-define`.
RESTORE = "restore"  # The cause of a join that undoes a removal.


@functools.lru_cache(maxsize=4)
def nodes_of(ranks: IdSet, nodelist: str) -> Nodes:
    """The nodes that an event names. It is cached, since most runs have the same hosts."""
    return Nodes(ranks, Hostlist.parse(nodelist))


# Runs.


class Restart(Event, frozen=True):
    """It attaches the run's `targets`, and the id of its `next_window`."""

    event_name = "restart"
    ranks: IdSet
    online: IdSet
    nodelist: str
    last_alive: float = 0.0  # When the run before crashed.
    exclude: IdSet = EMPTY


class Stop(Event, frozen=True):
    """It attaches `ends_instance` if every other broker of a system instance stops too."""

    event_name = "stop"


class Alive(Event, frozen=True):
    event_name = "alive"


class Truncate(Event, frozen=True):
    """It stands for the events that retention has dropped, and attaches their `state` and `R`."""

    event_name = "truncate"
    ranks: IdSet
    nodelist: str


class Reconfigure(Event, frozen=True):
    event_name = "reconfigure"
    keys: list[str]
    userid: int


# Availability.


class OnRanks(Event, frozen=True):
    """The base of the events that are about some ranks."""

    idset: IdSet


class Online(OnRanks, frozen=True):
    event_name = "online"


class Offline(OnRanks, frozen=True):
    event_name = "offline"
    cause: str = ""


class Torpid(OnRanks, frozen=True):
    event_name = "torpid"


class Lively(OnRanks, frozen=True):
    event_name = "lively"


class Pending(OnRanks, frozen=True):
    event_name = "pending"


class Checked(OnRanks, frozen=True):
    event_name = "checked"


class Up(OnRanks, frozen=True):
    event_name = "up"


class Down(OnRanks, frozen=True):
    event_name = "down"
    cause: str


class Exclude(OnRanks, frozen=True):
    event_name = "exclude"
    nodelist: str


# Inventory.


class ResourceDefine(Event, frozen=True):
    """It attaches `R`, and after a reload the new `targets`."""

    event_name = "resource-define"
    method: str


class Discover(OnRanks, frozen=True):
    event_name = "discover"


class ProbeFailed(OnRanks, frozen=True):
    event_name = "probe-failed"
    reason: str


class Join(OnRanks, frozen=True):
    event_name = "join"
    nodelist: str
    cause: str = ""
    reason: str = ""
    by: str = ""
    userid: int | None = None


class Remove(OnRanks, frozen=True):
    event_name = "remove"
    nodelist: str
    cause: str = ""
    reason: str = ""
    by: str = ""
    userid: int | None = None


# Drains.


class Drain(OnRanks, frozen=True, kw_only=True, gc=False):
    event_name = "drain"
    nodelist: str
    reason: str = ""
    by: str = ""
    userid: int
    overwrite: int
    deadline: float = 0.0
    until: float = 0.0
    stop: bool = False
    separate: bool = False
    cause: str = ""
    source: str
    imported: bool = False
    id: int | None = None


class Undrain(OnRanks, frozen=True, kw_only=True, gc=False):
    event_name = "undrain"
    nodelist: str
    reason: str = ""
    by: str = ""
    userid: int
    overwrite: int
    flap_window: float | None = None
    kept: tuple[str, ...] = ()  # The sources whose drains an admin's undrain leaves.
    cause: str = ""
    only: str | None = None
    source: str
    imported: bool = False
    id: int | None = None


class Import(Event, frozen=True):
    event_name = "import"
    events: int
    userid: int
    absent: tuple[tuple[str, float, str], ...] = ()  # Host, time and reason.
    id: int = 0  # Of the drains of `absent`.


class FlapsCleared(OnRanks, frozen=True):
    event_name = "flaps-cleared"
    nodelist: str
    userid: int


class HealthCap(Event, frozen=True):
    event_name = "health-cap"
    state: str


# Maintenance windows.


class OnWindow(Event, frozen=True):
    """The base of the events that are about a window."""

    id: int
    idset: IdSet
    nodelist: str


class MaintenanceAdd(OnWindow, frozen=True, kw_only=True):
    event_name = "maintenance-add"
    start: float
    end: float
    reason: str = ""
    by: str = ""
    userid: int


class MaintenanceStart(OnWindow, frozen=True):
    event_name = "maintenance-start"


class MaintenanceEnd(OnWindow, frozen=True):
    event_name = "maintenance-end"


class MaintenanceCancel(OnWindow, frozen=True, kw_only=True):
    event_name = "maintenance-cancel"
    reason: str = ""
    by: str = ""
    userid: int


class ReservationAdd(MaintenanceAdd, frozen=True, kw_only=True):
    """One that recurs is added again at each end, with the same id."""

    event_name = "reservation-add"
    users: tuple[int, ...]
    every: float = 0.0


class ReservationEnd(OnWindow, frozen=True):
    event_name = "reservation-end"


class ReservationCancel(MaintenanceCancel, frozen=True):
    event_name = "reservation-cancel"


# Rolls.


class RollStart(OnRanks, frozen=True, kw_only=True):
    """It attaches the work, as a `messages.roll.Work`."""

    event_name = "roll-start"
    id: int
    nodelist: str
    max: int
    deadline: float | None = None
    reason: str = ""
    by: str = ""
    userid: int


class RollStep(OnRanks, frozen=True):
    """It attaches the broker's `token` to the step `running`, and the `output` to a failure."""

    event_name = "roll-step"
    id: int
    nodelist: str
    step: Step
    reason: str = ""


class RollMode(Event, frozen=True):
    event_name = "roll-mode"
    id: int
    mode: Mode
    userid: int
    by: str = ""


# Pools.


class Supply(Event, frozen=True):
    """If an admin's size begins or ends, it attaches `overrides`: the configured size, or null."""

    event_name = "supply"
    pool: str
    size: int
    items: tuple[str, ...] | None = None
    removed: bool = False
    userid: int | None = None


class OnItems(Event, frozen=True):
    """The base of the events that are about some items of a pool."""

    pool: str
    items: list[str]


class PoolDrain(OnItems, frozen=True, kw_only=True):
    event_name = "pool-drain"
    reason: str = ""
    by: str = ""
    userid: int
    until: float = 0.0
    overwrite: int = 0
    separate: bool = False


class PoolUndrain(OnItems, frozen=True, kw_only=True):
    event_name = "pool-undrain"
    reason: str = ""
    by: str = ""
    userid: int
    cause: str = ""
    only: str | None = None
    id: int | None = None


ALL = tuple(
    kind
    for kind in list(globals().values())
    if isinstance(kind, type) and "event_name" in vars(kind)
)
