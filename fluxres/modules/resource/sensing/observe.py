"""Turns what rank 0 sees (who is online, what the probes found) into events. No I/O."""

from collections.abc import Mapping
from typing import NamedTuple

from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.sources import known_ranks, with_probes
from fluxres.modules.resource.values.state import Draft


class Observation(NamedTuple):
    online: IdSet
    torpid: IdSet
    left: Mapping[str, IdSet]  # Since the last observation, by cause.
    has_quorum: bool
    unverified: IdSet
    probed: ResourceSet | None  # All that hwloc has found, if that has changed.
    failures: Mapping[str, IdSet]


def observe(draft: Draft, seen: Observation) -> None:
    _departures(draft, seen)
    draft.settle()
    _arrivals(draft, seen)
    _probes(draft, seen)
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
        ("checked", state.pending - pending),
    ]:
        if ranks:
            draft.log(name, idset=str(ranks))
    draft.update(online=seen.online, torpid=seen.torpid, pending=pending)


def _probes(draft: Draft, seen: Observation) -> None:
    before, given = draft.state, draft.state.roster.given
    if seen.probed is not None:
        found = with_probes(given, seen.probed).select(seen.probed.ranks & before.ranks)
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
    awaited = ((state.online - state.torpid) & state.unknown) - IdSet.union_of(
        seen.failures.values()
    )
    if not state.complete and seen.has_quorum and not awaited:
        method = "configuration" if known_ranks(given) else "dynamic-discovery"
        seq = draft.log("resource-define", encode_r(state.resources), method=method)
        draft.update(complete=True, inventory_seq=seq)
