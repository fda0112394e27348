"""Turns what rank 0 sees (who is online, what the probes found) into events. No I/O."""

from collections.abc import Mapping
from typing import NamedTuple

from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.sources import known_ranks, with_probes
from fluxres.modules.resource import orders
from fluxres.modules.resource.drains import Drains, unpack_checkpoint
from fluxres.modules.resource.state import Draft, State
from fluxres.store.database import Contents


class Observation(NamedTuple):
    online: IdSet
    torpid: IdSet
    left: Mapping[str, IdSet]  # Since the last observation, by cause.
    has_quorum: bool
    unverified: IdSet
    probed: ResourceSet | None  # All that hwloc has found, if that has changed.
    failures: Mapping[str, IdSet]


def restart(
    stored: Contents, given: ResourceSet, excluded: IdSet, userid: int, now: float
) -> Draft:
    """The first events of a run. Drains are replayed; who is online never is."""
    nodes = given.nodes
    drains = _replay(stored, nodes)
    known = given.select(known_ranks(given))
    draft = Draft(State(stored.reserved, nodes, drains, excluded, known), now)
    seq = draft.log("restart", ranks=str(nodes.ranks), online="", nodelist=str(nodes.hosts))
    draft.update(inventory_seq=seq)
    if both := drains.ranks & excluded:  # As in Flux, no rank is both.
        orders.undrain(draft, orders.Order(both, userid, "excluded by the configuration"))
    return draft


def _replay(stored: Contents, nodes: Nodes) -> Drains:
    """A store that contradicts itself raises ValueError: going on would lose drains or events."""
    if not stored.checkpoint:
        if stored.records:
            raise ValueError("it has events, but no checkpoint")
        return Drains.of([])
    last = stored.records[-1].seq if stored.records else stored.checkpoint.seq
    if last > stored.reserved:
        raise ValueError(f"event {last} has a number that was never given out")
    place = "the checkpoint"
    try:
        old_nodes, drains = unpack_checkpoint(stored.checkpoint.state)
        for record in stored.records:
            place = f"event {record.seq}"
            drains = drains.apply(record.event)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{place} cannot be read: {error}") from None
    return drains.moved(old_nodes, nodes)


def observe(draft: Draft, seen: Observation, given: ResourceSet) -> None:
    _departures(draft, seen)
    draft.settle()
    _arrivals(draft, seen)
    _probes(draft, seen, given)
    draft.settle()


def _departures(draft: Draft, seen: Observation) -> None:
    """A rank that left and is back already still goes offline first: its work did not survive."""
    for cause, ranks in [*seen.left.items(), ("link closed", draft.state.online - seen.online)]:
        state = draft.state
        if ranks := ranks & state.online:
            draft.log("offline", idset=str(ranks), cause=cause)
            draft.update(
                online=state.online - ranks,
                torpid=state.torpid - ranks,
                pending=state.pending - ranks,
            )


def _arrivals(draft: Draft, seen: Observation) -> None:
    state, pending = draft.state, seen.unverified & seen.online
    for name, ranks in [
        ("online", seen.online - state.online),
        ("torpid", seen.torpid - state.torpid),
        ("lively", state.torpid - seen.torpid),
        ("pending", pending - state.pending),
        ("verified", state.pending - pending),
    ]:
        if ranks:
            draft.log(name, idset=str(ranks))
    draft.update(online=seen.online, torpid=seen.torpid, pending=pending)


def _probes(draft: Draft, seen: Observation, given: ResourceSet) -> None:
    before = draft.state
    if seen.probed is not None:
        found = with_probes(given, seen.probed).select(seen.probed.ranks)
        if changed := found.differences_from(before.resources):
            seq = draft.log("discover", idset=str(changed))
            draft.update(
                resources=before.resources.updated(found.select(changed)), inventory_seq=seq
            )
            draft.described |= changed
    for reason, ranks in seen.failures.items():
        if fresh := ranks - before.failures.get(reason, EMPTY):
            draft.log("probe-failed", idset=str(fresh), reason=reason)
    draft.update(failures=seen.failures)
    state = draft.state
    awaited = (state.online & state.unknown) - IdSet.union_of(seen.failures.values())
    if not state.complete and seen.has_quorum and not awaited:
        method = "configuration" if known_ranks(given) else "dynamic-discovery"
        seq = draft.log("resource-define", encode_r(state.resources), method=method)
        draft.update(complete=True, inventory_seq=seq)
