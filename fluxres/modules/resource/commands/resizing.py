"""Join, remove, restore and reload: the commands that change which targets there are. No I/O."""

import errno
from typing import TYPE_CHECKING

from fluxres.model.errors import InputError, brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.impact import Change
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.resource.commands import maintenance
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.reslog import Observer
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft, State
from fluxres.wire.message import Json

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
    if rank in roster.removed or host in roster.banned_absent:
        name = nodes.host_of(rank) if rank in roster.removed else host
        mend = f"run 'fluxres resource restore {name}'"
        raise InputError(f"{name} was removed: to take it back, {mend}")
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


def restore(draft: Draft, targets: str, order: Order, hold: Observer) -> Json:
    """Undo a removal. `hold` keeps the ranks pending until they have been checked."""
    state = draft.state
    roster = state.roster
    # Removed hosts that have no rank now are numbered after the others, so they can be named too.
    every = Nodes.numbered(Hostlist.join([state.nodes.hosts, roster.banned_absent]))
    if not (named := every.resolve(targets)):
        raise InputError("no targets: name ranks, such as 0-3, or hosts, such as n[0-3]")
    if present := named & state.ranks:
        text = f"{brief(every.hosts_of(present))} was not removed: see 'fluxres resource status'"
        raise OSError(errno.EEXIST, text)
    if dropped := named & roster.unconfigured:
        raise InputError(
            f"the config does not have {brief(every.hosts_of(dropped))}: "
            "add it there, and run 'fluxres config reload'"
        )
    ranks = named & state.nodes.ranks
    roster = roster._replace(
        removed=roster.removed - ranks,
        banned=roster.banned - ranks,
        banned_absent=roster.banned_absent.without(every.hosts_of(named)),
    )
    known = state.resources.updated(roster.given.select(roster.described & ranks))
    where = {"idset": str(ranks), "nodelist": str(every.hosts_of(named))}
    seq = draft.log("join", None, **where, cause="restore", **order.context())
    draft.log("resource-define", encode_r(known), method="reload")
    adopt(draft, roster, known, hold)
    return {"seq": seq, "offline": str(every.hosts_of(named - state.online))}


def reload(
    draft: Draft,
    resources: ResourceSet,
    graph: "Graph | None",
    origin: str,
    hold: Observer,
    *,
    force: bool,
) -> Json:
    """A file that has no graph says nothing about racks, so the instance keeps its own."""
    before = draft.state
    roster = before.roster.reloaded(resources, before.roster.graph, origin)
    if graph is not None:
        roster = roster._replace(graph=graph, has_own_graph=True)
    if before.nodes.ranks <= roster.removed and not force:
        raise InputError(
            f"{origin} has {brief(resources.hosts) or 'no host'}, and none of this instance's "
            f"{brief(before.nodes.hosts.unique())}: use --force to remove them all"
        )
    log_targets(draft, roster)
    known = roster.given.select(roster.described)
    seq = draft.log("resource-define", encode_r(known), method="reload")
    adopt(draft, roster, known, hold)
    return {"seq": seq, "hosts": changed_hosts(before, draft.state)}


def changed_hosts(before: State, after: State) -> dict[str, str]:
    """A host list for each kind of change that there is between the two states."""
    redefined = after.roster.given.differences_from(before.roster.given)
    changes = {
        "added": after.ranks - before.ranks,
        "removed": before.ranks - after.ranks,
        "changed": redefined & before.ranks & after.ranks,
        "excluded": after.excluded - before.excluded,
        "included": before.excluded - after.excluded,
    }
    return {name: str(after.nodes.hosts_of(ranks)) for name, ranks in changes.items() if ranks}


def change_for_jobs(before: State, after: State) -> Change:
    known = after.resources
    lost, differing = before.ranks - after.ranks, known.differences_from(before.resources)
    # While a rank is unknown, nobody can tell that a queued job will never fit.
    is_final = after.complete and after.unknown <= after.excluded
    return Change(
        lost,
        known.select(differing) if differing else None,
        known.select(known.ranks - after.excluded) if is_final and (lost or differing) else None,
        after.pools if after.pools != before.pools else None,
    )


def log_targets(draft: Draft, roster: Roster) -> None:
    """The targets that a reload adds, or takes back, and those that it removes."""
    before, hosts_of = draft.state, roster.given.nodes.hosts_of
    for name, ranks in [
        ("join", roster.given.ranks - roster.removed - before.ranks),
        ("remove", roster.removed - before.roster.removed),
    ]:
        if ranks:
            draft.log(name, idset=str(ranks), nodelist=str(hosts_of(ranks)), cause="reload")


def adopt(
    draft: Draft, roster: Roster, known: ResourceSet | None = None, hold: Observer | None = None
) -> None:
    before = draft.state
    if known is None:
        known = before.resources.select(before.resources.ranks - roster.removed)
    draft.described |= known.differences_from(before.resources) | (
        before.resources.ranks - known.ranks
    )
    draft.needs_checkpoint = True  # No event is replayed for this.
    drains = before.drains.moved(before.nodes, roster.given.nodes)  # A drained host may be back.
    draft.update(roster=roster, drains=drains, resources=known, inventory_seq=before.seq)
    maintenance.take_in_returned(draft)
    if hold:
        hold(draft)
    draft.settle()


def note_shutdown(draft: Draft) -> Json:
    """Every broker stops with rank 0, so the next start may number the hosts anew."""
    draft.update(roster=draft.state.roster._replace(is_shut_down=True))
    draft.needs_checkpoint = True
    return {}
