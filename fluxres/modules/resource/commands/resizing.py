"""Join, remove and reload: the commands that change which targets there are. No I/O."""

import errno
from typing import TYPE_CHECKING

from fluxres.model.errors import InputError, brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


def join(draft: Draft, host: str, rank: int | None, *, named: bool, promised: IdSet) -> int:
    """The rank for a new broker. `named` if a person chose the host's name.

    A rank that looks online may be asked for: whether it really is, is settled when it attaches.
    """
    state = draft.state
    nodes, roster = state.nodes, state.roster
    same_name = nodes.ranks_named(host)
    if rank is None:
        vacant = same_name - (state.online - state.torpid) - promised - roster.removed
        kept = same_name - roster.removed
        # With no name given, a machine whose ranks all run gets one more.
        wanted = vacant or (kept if named else EMPTY) or (EMPTY if kept else same_name)
        rank = wanted.first if wanted else len(nodes.ranks)
    if rank > len(nodes.ranks) or rank < 0:
        raise InputError(f"there is no rank {rank}: the next new one is {len(nodes.ranks)}")
    if rank in nodes.ranks and named and rank not in same_name:
        raise InputError(f"rank {rank} is {nodes.host_of(rank)}, not {host}: leave out one of them")
    if rank in roster.removed:
        raise InputError(
            f"{nodes.host_of(rank)} was removed: to take it back, "
            "run 'fluxres resource reload' with a file that has it"
        )
    if rank == 0:
        raise OSError(errno.EEXIST, f"{host} is rank 0, which is running: give another --host")
    if rank not in nodes.ranks:
        roster = roster.with_hosts(Hostlist([host]))
    if rank >= roster.brokers:
        draft.log("join", idset=str(rank), nodelist=roster.given.nodes.host_of(rank))
        adopt(draft, roster._replace(brokers=rank + 1))
    return rank


def remove(draft: Draft, order: Order) -> int:
    roster, ranks = draft.state.roster, order.ranks
    nodelist = str(draft.state.nodes.hosts_of(ranks))
    seq = draft.log("remove", None, idset=str(ranks), nodelist=nodelist, **order.context())
    adopt(draft, roster._replace(removed=roster.removed | ranks, banned=roster.banned | ranks))
    return seq


def reload(
    draft: Draft, resources: ResourceSet, graph: "Graph | None", origin: str, *, force: bool
) -> int:
    before = draft.state
    roster = before.roster.reloaded(resources, graph, origin)
    if before.nodes.ranks <= roster.removed and not force:
        raise InputError(
            f"{origin} has {brief(resources.hosts) or 'no host'}, and none of this instance's "
            f"{brief(before.nodes.hosts.unique())}: use --force to remove them all"
        )
    log_targets(draft, roster)
    known = roster.given.select(roster.described)
    seq = draft.log("resource-define", encode_r(known), method="reload")
    adopt(draft, roster, known)
    return seq


def log_targets(draft: Draft, roster: Roster) -> None:
    """The targets that a reload adds, or takes back, and those that it removes."""
    before, hosts_of = draft.state, roster.given.nodes.hosts_of
    for name, ranks in [
        ("join", roster.given.ranks - roster.removed - before.ranks),
        ("remove", roster.removed - before.roster.removed),
    ]:
        if ranks:
            draft.log(name, idset=str(ranks), nodelist=str(hosts_of(ranks)), cause="reload")


def adopt(draft: Draft, roster: Roster, known: ResourceSet | None = None) -> None:
    before = draft.state
    if known is None:
        known = before.resources.select(before.resources.ranks - roster.removed)
    draft.described |= known.differences_from(before.resources) | (
        before.resources.ranks - known.ranks
    )
    draft.needs_checkpoint = True  # No event is replayed for this.
    drains = before.drains.moved(before.nodes, roster.given.nodes)  # A drained host may be back.
    draft.update(roster=roster, drains=drains, resources=known, inventory_seq=before.seq)
    draft.settle()
