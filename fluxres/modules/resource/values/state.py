"""The resource module's state, and the draft in which events change it. No I/O and no clock."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.pools import Supply
from fluxres.model.resources import ResourceSet
from fluxres.model.windows import Window
from fluxres.modules.resource.values.drains import Drains, pack_checkpoint
from fluxres.modules.resource.values.flaps import Flaps
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.stock import Stock
from fluxres.store.database import Record

Why = Mapping[str, IdSet]


class _Fields(NamedTuple):
    seq: int
    roster: Roster
    drains: Drains
    excluded: IdSet = EMPTY
    resources: ResourceSet = ResourceSet()  # The known ranks.
    inventory_seq: int = 0  # The event that last changed `resources` or `complete`.
    complete: bool = False
    failures: Mapping[str, IdSet] = {}  # Why probes failed.
    online: IdSet = EMPTY
    torpid: IdSet = EMPTY
    pending: IdSet = EMPTY
    windows: tuple[Window, ...] = ()  # Under way or ahead, by their start.
    absent_from_windows: Mapping[int, Hostlist] = {}  # By window: its hosts that have no rank now.
    next_window: int = 1
    stock: Stock = Stock()
    pools: Mapping[str, Supply] = {}  # What `stock` comes to.
    plans_seq: int = 0  # The event that last changed `windows` or `pools`.
    flaps: Flaps = Flaps()


class State(_Fields):
    """Immutable, so what follows from the fields is worked out once."""

    @property
    def nodes(self) -> Nodes:
        """Every target there has been, known or not."""
        return self.roster.given.nodes

    @cached_property
    def ranks(self) -> IdSet:
        return self.nodes.ranks - self.roster.removed if self.roster.removed else self.nodes.ranks

    @property
    def targets(self) -> Nodes:
        return self.nodes.select(self.ranks) if self.roster.removed else self.nodes

    @property
    def unknown(self) -> IdSet:
        return self.ranks - self.resources.ranks

    @cached_property
    def why(self) -> Why:
        """Each cause for which ranks are down, the weightiest first. A rank may have several."""
        causes = {
            "offline": self.nodes.ranks - self.online,
            "torpid": self.torpid,
            "stopped": self.drains.stopped,
            "drained": self.drains.ranks,
            "excluded": self.excluded,
            "unknown": self.unknown,
            "pending": self.pending,
        }
        if removed := self.roster.removed:
            causes = {cause: ranks - removed for cause, ranks in causes.items()} | {
                "removed": removed
            }
        return {cause: ranks for cause, ranks in causes.items() if ranks}

    @cached_property
    def up(self) -> IdSet:
        return self.nodes.ranks - IdSet.union_of(self.why.values())

    def describe(self, window: Window) -> dict[str, Any]:
        return window.to_json() | {"nodelist": str(self.nodes.hosts_of(window.ranks))}

    def windows_json(self) -> list[dict[str, Any]]:
        return [self.describe(window) for window in self.windows]

    def pools_json(self) -> dict[str, Any]:
        return {name: supply.to_json() for name, supply in self.pools.items()}

    def plans(self) -> dict[str, Any]:
        """The windows and the pools, as responses have them."""
        return {"maintenance": self.windows_json(), "pools": self.pools_json()}

    def pack(self) -> dict[str, Any]:
        """The checkpoint. Who was online only tells a restart whom to wait for."""
        return pack_checkpoint(self.nodes, self.drains) | {
            "roster": self.roster.pack(),
            "online": str(self.online),
            "windows": [window.to_json() for window in self.windows],
            "absent_from_windows": [
                [id_, str(hosts)] for id_, hosts in self.absent_from_windows.items()
            ],
            "next_window": self.next_window,
            "pools": self.stock.pack(),
            "flaps": self.flaps.pack(),
        }


def differing(one: Why, other: Why) -> IdSet:
    """The ranks whose causes differ."""
    return IdSet.union_of(one.get(c, EMPTY) ^ other.get(c, EMPTY) for c in {*one, *other})


class Draft:
    """Events that nobody has heard of yet, and the state that they lead to."""

    def __init__(self, state: State, now: float) -> None:
        self.state, self.now = state, now
        self.records: list[Record] = []
        self.described = EMPTY  # The ranks whose resources changed.
        self.needs_checkpoint = False
        self._up = state.up

    def log(self, name: str, attachment: dict[str, Any] | None = None, **context: Any) -> int:
        seq = self.state.seq + 1
        event = Event(self.now, name, context | {"seq": seq})
        self.records.append(Record(seq, event, attachment))
        drains = self.state.drains.apply(event)
        flaps = self.state.flaps.apply(event, self.state.drains, drains)
        self.update(seq=seq, drains=drains, flaps=flaps)
        return seq

    def update(self, **fields: Any) -> None:
        self.state = self.state._replace(**fields)

    def settle(self) -> None:
        """Log the `up` and `down` that the events since the last call have caused."""
        before, self._up = self._up, self.state.up
        if fallen := before - self._up:
            for cause, ranks in self.state.why.items():
                if fell := fallen & ranks:
                    self.log("down", idset=str(fell), cause=cause)
                    fallen -= fell
        if risen := self._up - before:
            self.log("up", idset=str(risen))
