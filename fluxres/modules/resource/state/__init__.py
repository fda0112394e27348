"""The resource module's state. It is immutable, and has no I/O and no clock."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from fluxres.messages import resource as messages
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.model.pools import Supply
from fluxres.model.resources import ResourceSet
from fluxres.model.windows import Window
from fluxres.modules.resource.state.drains import Drains
from fluxres.modules.resource.state.flaps import Flaps
from fluxres.modules.resource.state.imported import Waiting
from fluxres.modules.resource.state.inventory import Inventory
from fluxres.modules.resource.state.roll import Roll
from fluxres.modules.resource.state.supplies import Supplies
from fluxres.modules.resource.state.windows import Windows
from fluxres.wire.errors import with_facts

Why = Mapping[str, IdSet]  # The ranks that are down, by cause.

NOT_JOINED = "not joined"  # Why a rank is offline before its broker has first attached.


class State(Struct, frozen=True, dict=True):
    """All that must outlast a run follows from events, by `eventlog.apply`.

    What each run reads anew is set beside the events: the config's description of the nodes and
    pools, what probes have found, and what providers have lent.
    """

    seq: int = 0  # The last event.
    is_running: bool = False
    ended_instance: bool = False  # Whether every broker stopped with the last run.

    inventory: Inventory = Inventory()
    excluded: IdSet = EMPTY
    resources: ResourceSet = ResourceSet()  # The known ranks, from the sources and from probes.
    complete: bool = False  # Whether the base set is.
    inventory_seq: int = 0  # The event that last changed any of the four fields above.
    defined: IdSet = EMPTY  # The ranks that this run's events have described.
    defined_at: int = 0  # The event that has this run's R.
    failures: Mapping[str, IdSet] = {}  # Why probes failed.

    online: IdSet = EMPTY
    departures: Mapping[str, IdSet] = {}  # Why the other ranks are offline.
    torpid: IdSet = EMPTY
    pending: IdSet = EMPTY
    logged_up: IdSet = EMPTY  # The ranks that the events `up` and `down` have left up.

    drains: Drains = Drains()
    importing: Waiting | None = None  # Never in a checkpoint, since an import is one commit.
    flaps: Flaps = Flaps()
    roll: Roll | None = None
    windows: Windows = Windows()
    supplies: Supplies = Supplies()
    plans_seq: int = 0  # The event that last changed the windows or the pools.

    @property
    def nodes(self) -> Nodes:
        """Every node that has a rank, even if it is removed."""
        return self.inventory.given.nodes

    @property
    def removed(self) -> IdSet:
        return self.inventory.targets.removed

    @cached_property
    def ranks(self) -> IdSet:
        """The ranks that are not removed."""
        return self.nodes.ranks - self.removed if self.removed else self.nodes.ranks

    @property
    def present(self) -> Nodes:
        return self.nodes.select(self.ranks) if self.removed else self.nodes

    @property
    def unknown(self) -> IdSet:
        return self.ranks - self.resources.ranks

    @property
    def pools(self) -> Mapping[str, Supply]:
        return self.supplies.pools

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
        if removed := self.removed:
            causes = {cause: ranks - removed for cause, ranks in causes.items()}
            causes["removed"] = removed
        return {cause: ranks for cause, ranks in causes.items() if ranks}

    @cached_property
    def up(self) -> IdSet:
        return self.nodes.ranks - IdSet.union_of(self.why.values())

    @property
    def shown_windows(self) -> list[messages.Window]:
        return list(map(self.describe, self.windows.all))

    @property
    def shown_pools(self) -> dict[str, messages.Pool]:
        return {name: messages.Pool(**supply.to_json()) for name, supply in self.pools.items()}

    def describe(self, window: Window, seq: int | None = None) -> messages.Window:
        fields: dict[str, Any] = window._asdict() | {"every": window.every or None}
        return messages.Window(**fields, nodelist=self.nodelist(window.ranks), seq=seq)

    def nodelist(self, ranks: IdSet) -> str:
        return str(self.nodes.hosts_of(ranks))

    def name(self, ranks: IdSet) -> str:
        """The ranks and their hosts, for a message."""
        return f"{name_ranks(ranks)} ({brief(self.nodes.hosts_of(ranks).unique())})"


def resolve(nodes: Nodes, targets: str) -> IdSet:
    """The ranks that a request names, by number or by host."""
    try:
        if not (ranks := nodes.resolve(targets)):
            raise InputError("no targets: name ranks, such as 0-3, or hosts, such as n[0-3]")
    except InputError as error:
        raise with_facts(error, bad_targets=True) from None
    return ranks
