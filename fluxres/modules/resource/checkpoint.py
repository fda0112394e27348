"""The stored form of the state. It has all that follows from events."""

from msgspec import Struct

from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Identity
from fluxres.modules.resource import events, old_formats
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.drains import Drain, Drains
from fluxres.modules.resource.state.flaps import Flaps
from fluxres.modules.resource.state.inventory import Inventory, Targets, undescribed
from fluxres.modules.resource.state.roll import Roll
from fluxres.modules.resource.state.supplies import Supplies
from fluxres.modules.resource.state.windows import Windows
from fluxres.store import jsontext
from fluxres.wire.message import Json


class _Checkpoint(Struct):
    """A change to this, or to a type in it, is a new store format."""

    ranks: IdSet
    nodelist: str
    targets: Targets
    drained: list[tuple[Drain, IdSet]]
    drained_absent: list[tuple[Identity, Drain]]
    pool_sizes: dict[str, tuple[int, int]] = {}
    drained_items: list[tuple[tuple[str, str], tuple[Drain, ...]]] = []

    is_running: bool = False
    ended_instance: bool = False
    excluded: IdSet = EMPTY
    defined: IdSet = EMPTY
    defined_at: int = 0
    failures: dict[str, IdSet] = {}
    online: IdSet = EMPTY
    departures: dict[str, IdSet] = {}
    torpid: IdSet = EMPTY
    pending: IdSet = EMPTY
    logged_up: IdSet = EMPTY
    flaps: Flaps = Flaps()
    roll: Roll | None = None
    windows: Windows = Windows()


_AS_THEY_ARE = [name for name in _Checkpoint.__struct_fields__ if name in State.__struct_fields__]


def pack(state: State) -> Json:
    checkpoint = _Checkpoint(
        state.nodes.ranks,
        str(state.nodes.hosts),
        state.inventory.targets,
        list(state.drains.groups.items()),
        list(state.drains.absent),
        dict(state.supplies.sizes),
        list(state.supplies.drains.items()),
        **{name: getattr(state, name) for name in _AS_THEY_ARE},
    )
    return dict(jsontext.to_builtins(checkpoint))


def unpack(packed: Json) -> State:
    stored = jsontext.from_builtins(old_formats.as_checkpoint(packed), _Checkpoint)
    nodes = events.nodes_of(stored.ranks, stored.nodelist)
    return State(
        inventory=Inventory(undescribed(nodes), stored.targets),
        drains=Drains.of(stored.drained, stored.drained_absent),
        supplies=Supplies(stored.pool_sizes, dict(stored.drained_items)),
        **{name: getattr(stored, name) for name in _AS_THEY_ARE},
    )
