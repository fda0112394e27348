"""What each event does to the state. Live traffic, replay, recovery and history all use `apply`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from msgspec.structs import replace

from fluxres.messages.resource import HEALTH, MAINTENANCE
from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.modules.resource import checkpoint, events, old_formats
from fluxres.modules.resource.state import NOT_JOINED, State, imported
from fluxres.modules.resource.state.drains import IMPORTED_ID
from fluxres.modules.resource.state.inventory import Inventory, Targets, undescribed
from fluxres.modules.resource.state.roll import Roll
from fluxres.modules.resource.state.supplies import Supplies
from fluxres.store import draft as drafts
from fluxres.store import jsontext
from fluxres.store.definition import Definition
from fluxres.store.events import Event, Json, Record

if TYPE_CHECKING:  # History's worker needs only `apply`, and starts sooner without asyncio.
    from fluxres.store.eventlog import EventLog

T = TypeVar("T")

_DRAINS = (events.Drain, events.Undrain)
_ONLY_IF_SET = ("last_alive", "exclude", "until", "every")

Log: TypeAlias = "EventLog[State]"
Draft = drafts.Draft[State]


def apply(state: State, record: Record) -> State:
    event, now, seq = record.event, record.timestamp, record.seq
    if isinstance(event, _DRAINS) and event.imported and event.id == IMPORTED_ID:
        return replace(state, seq=seq, importing=imported.Waiting((now, event), state.importing))
    state = replace(state, seq=seq)
    match event:
        case events.Up(ranks):
            return replace(state, logged_up=state.logged_up | ranks)
        case events.Down(ranks):
            return replace(state, logged_up=state.logged_up - ranks)

        case events.Drain():
            state = _with_nodes_of(state, event)  # A damaged store may have lost their `restart`.
            return replace(state, drains=state.drains.after_drain(event, now, seq))
        case events.Undrain():
            return _undrain(state, event, now)
        case events.Import():
            drains = imported.after(state.drains, imported.in_order(state.importing))
            return replace(state, drains=drains.after_import(event), importing=None)
        case events.FlapsCleared(ranks):
            return replace(state, flaps=state.flaps.cleared(ranks))

        case events.Online(ranks):
            return replace(
                state, online=state.online | ranks, departures=_less(state.departures, ranks)
            )
        case events.Offline(ranks, cause):
            return replace(
                state,
                online=state.online - ranks,
                departures=_assigned(state.departures, cause, ranks),
                torpid=state.torpid - ranks,
                pending=state.pending - ranks,
            )
        case events.Torpid(ranks):
            return replace(state, torpid=state.torpid | ranks)
        case events.Lively(ranks):
            return replace(state, torpid=state.torpid - ranks)
        case events.Pending(ranks):
            return replace(state, pending=state.pending | ranks)
        case events.Checked(ranks):
            return replace(state, pending=state.pending - ranks)

        case events.Discover(ranks):
            failures, defined = _less(state.failures, ranks), state.defined | ranks
            return replace(state, failures=failures, defined=defined, inventory_seq=seq)
        case events.ProbeFailed(ranks, reason):
            return replace(state, failures=_assigned(state.failures, reason, ranks))
        case events.ResourceDefine():
            return _define(state, event, record)
        case events.Join():
            return _join(_with_nodes_of(state, event), event)
        case events.Remove():
            return _remove(_with_nodes_of(state, event), event)
        case events.Exclude(ranks):
            return replace(state, excluded=ranks, inventory_seq=seq)
        case events.Reconfigure():
            return replace(state, inventory_seq=seq)

        case events.OnWindow():
            return replace(state, windows=state.windows.after(event), plans_seq=seq)
        case events.Supply():
            supplies = state.supplies.after_supply(event, record.attachment)
            return replace(state, supplies=supplies, plans_seq=seq)
        case events.PoolDrain():
            supplies = state.supplies.after_drain(event, now, seq)
            return replace(state, supplies=supplies, plans_seq=seq)
        case events.PoolUndrain():
            return replace(state, supplies=state.supplies.after_undrain(event), plans_seq=seq)

        case events.RollStart():
            return replace(state, roll=Roll.begun_by(event, record))
        case events.RollStep() if state.roll:
            return replace(state, roll=state.roll.after_step(event, record))
        case events.RollMode() if state.roll:
            return replace(state, roll=replace(state.roll, mode=event.mode))

        case events.Restart():
            return _restart(state, event, record)
        case events.Stop():
            return replace(state, is_running=False, ended_instance=record.attachment is not None)
        case events.Truncate():
            kept = checkpoint.unpack(old_formats.attached_state(record.attachment or {}))
            return replace(kept, seq=seq, defined_at=seq)
    return state


DEFINITION = Definition(
    file="resource.sqlite",
    events=events.ALL,
    empty=State,
    apply=apply,
    pack=checkpoint.pack,
    unpack=checkpoint.unpack,
    is_immutable=True,
    safer_kept=(events.Drain,),
)


def submit(log: Log, command: Callable[[Draft], T], *, dry_run: bool) -> Awaitable[T] | T:
    """A dry run meets the same checks, in a draft that is thrown away."""
    return command(log.draft()) if dry_run else log.submit(command)


def entry_of(record: Record) -> Json:
    """The event as its readers get it (RFC 18), with its number in the context."""
    entry = record.to_json()
    # msgspec leaves out a default only if it is that very object, and so stores a computed 0.0.
    context = {k: v for k, v in entry.get("context", {}).items() if v or k not in _ONLY_IF_SET}
    return entry | {"context": context | {"seq": record.seq}}


def post(draft: Draft, event: Event) -> int:
    """Post an event, and then the `up` and `down` that it causes. Returns the event's number."""
    seq = draft.post(event).seq
    post_up_and_down(draft)
    return seq


def post_up_and_down(draft: Draft) -> None:
    """Tell of the ranks that have gone down or come up since those two events were last posted."""
    state = draft.state
    if fallen := state.logged_up - state.up:
        for cause, ranks in state.why.items():
            if fell := fallen & ranks:
                draft.post(events.Down(fell, cause))
                fallen -= fell
    if risen := state.up - state.logged_up:
        draft.post(events.Up(risen))


def _undrain(state: State, event: events.Undrain, now: float) -> State:
    drains, flaps = state.drains.after_undrain(event), state.flaps
    if lifted := state.drains.of_source(HEALTH) - drains.of_source(HEALTH):
        flaps = flaps.after_undrain(event, now, lifted)
    state = replace(state, drains=drains, flaps=flaps)
    if state.windows.all and (event.cause == events.OVERRULED or event.source == MAINTENANCE):
        windows = state.windows.released(event.idset - drains.of_source(MAINTENANCE))
        if windows != state.windows:
            return replace(state, windows=windows, plans_seq=state.seq)
    return state


def _restart(state: State, event: events.Restart, record: Record) -> State:
    """A run begins with what admins have set, and with nothing that the last run observed."""
    nodes = events.nodes_of(event.ranks, event.nodelist)
    moved = _moved_to(state, nodes)
    if attachment := record.attachment:
        targets = jsontext.from_builtins(attachment["targets"], Targets)
        windows = moved.windows._replace(next_id=attachment["next_window"])
    else:
        targets, windows = old_formats.targets_after_restart(state.inventory, nodes), moved.windows
    return State(
        state.seq,
        is_running=True,
        inventory=Inventory(undescribed(nodes), targets),
        excluded=event.exclude,
        inventory_seq=state.seq,
        online=event.online,
        departures=_assigned({}, NOT_JOINED, nodes.ranks - event.online),
        drains=moved.drains,
        flaps=moved.flaps,
        roll=moved.roll,
        windows=windows,
        supplies=Supplies(state.supplies.sizes, state.supplies.drains),
    )


def _moved_to(state: State, nodes: Nodes) -> State:
    """What admins have set follows its hosts to the ranks that those have in `nodes`."""
    if (old := state.nodes) == nodes:
        return state
    windows = state.windows.moved(old, nodes)
    return replace(
        state,
        drains=state.drains.moved(old, nodes),
        flaps=state.flaps.moved(old, nodes),
        roll=state.roll and state.roll.moved(old, nodes),
        windows=windows,
        plans_seq=state.plans_seq if windows == state.windows else state.seq,
    )


def _with_nodes_of(state: State, event: events.Drain | events.Join | events.Remove) -> State:
    """Add the nodes that the event is the first to name."""
    if not (new := event.idset - state.nodes.ranks):
        return state
    nodes = Nodes.union_of([state.nodes, Nodes(event.idset, Hostlist.parse(event.nodelist))])
    return replace(
        _moved_to(state, nodes),
        inventory=state.inventory.extended(nodes),
        departures=_assigned(state.departures, NOT_JOINED, new),
    )


def _join(state: State, event: events.Join) -> State:
    if event.cause:
        inventory = state.inventory.with_back(event.idset, Hostlist.parse(event.nodelist))
    else:  # A broker has asked for its rank.
        inventory = state.inventory.with_targets(brokers=event.idset.last + 1)
    return replace(state, inventory=inventory, inventory_seq=state.seq)


def _remove(state: State, event: events.Remove) -> State:
    return replace(
        state,
        inventory=state.inventory.without(event.idset, by_admin=event.cause != events.RELOAD),
        resources=state.resources.select(state.resources.ranks - event.idset),
        inventory_seq=state.seq,
    )


def _define(state: State, event: events.ResourceDefine, record: Record) -> State:
    entries = (old_formats.attached_r(record) or {})["execution"]["R_lite"]
    defined, inventory = IdSet.union_of(IdSet.parse(e["rank"]) for e in entries), state.inventory
    if targets := (record.attachment or {}).get("targets"):
        inventory = inventory._replace(targets=jsontext.from_builtins(targets, Targets))
    elif back := defined & state.removed:  # See `old_formats.targets_after_restart`.
        inventory = inventory.with_back(back, Hostlist())
    return replace(
        state,
        inventory=inventory,
        complete=state.complete or event.method != events.RELOAD,
        inventory_seq=state.seq,
        defined=defined,
        defined_at=state.seq,
    )


def _less(by_cause: Mapping[str, IdSet], ranks: IdSet) -> dict[str, IdSet]:
    return {cause: rest for cause, held in by_cause.items() if (rest := held - ranks)}


def _assigned(by_cause: Mapping[str, IdSet], cause: str, ranks: IdSet) -> dict[str, IdSet]:
    """These ranks have this cause now, in place of any other."""
    return rankmap.group([*_less(by_cause, ranks).items(), (cause, ranks)])
