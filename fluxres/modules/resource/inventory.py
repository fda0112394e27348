"""Join, remove, restore and reload: the commands that change which nodes there are. No I/O."""

import errno
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fluxres.messages.resource import Resized, Restored
from fluxres.model.errors import InputError, brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.impact import Change
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import appended
from fluxres.model.sources import Source
from fluxres.modules.resource import eventlog, events, maintenance
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft
from fluxres.modules.resource.state import State, resolve
from fluxres.modules.resource.state.inventory import CONFIG, Inventory
from fluxres.store import jsontext

if TYPE_CHECKING:
    from fluxres.model.graph import Graph

_PARENT = "the parent instance"

Hold = Callable[[Draft], None]  # Keeps the ranks that come back pending until they are checked.


def join(draft: Draft, host: str, rank: int | None, *, named: bool, promised: IdSet) -> int:
    """The rank for a new broker. `named` if a person chose the host's name.

    A rank that looks online may be asked for: whether it really is, is settled when it attaches.
    """
    state = draft.state
    nodes, targets = state.nodes, state.inventory.targets
    same_name = nodes.ranks_named(host)
    if rank is None:
        vacant = same_name - (state.online - state.torpid) - promised - targets.removed
        kept = same_name - targets.removed
        # With no name given, a machine whose ranks all run gets one more.
        wanted = vacant or (kept if named else EMPTY) or (EMPTY if kept else same_name)
        rank = wanted.first if wanted else len(nodes.ranks)
    if rank > len(nodes.ranks) or rank < 0:
        raise InputError(f"there is no rank {rank}: the next new one is {len(nodes.ranks)}")
    if rank in nodes.ranks and named and rank not in same_name:
        raise InputError(f"rank {rank} is {nodes.host_of(rank)}, not {host}: leave out one of them")
    if rank in targets.removed or host in targets.banned_absent:
        name = nodes.host_of(rank) if rank in targets.removed else host
        mend = f"run 'fluxres resource restore {name}'"
        raise InputError(f"{name} was removed: to take it back, {mend}")
    if rank == 0:
        raise OSError(errno.EEXIST, f"{host} is rank 0, which is running: give another --host")
    if rank >= targets.brokers:
        name = nodes.host_of(rank) if rank in nodes.ranks else host
        draft.post(events.Join(IdSet([rank]), name))
        maintenance.drain_returned(draft, state)
    return rank


def remove(draft: Draft, order: Order) -> int:
    event = events.Remove(order.ranks, draft.state.nodelist(order.ranks), **order.author)
    return eventlog.post(draft, event)


def restore(draft: Draft, hosts: str, order: Order, hold: Hold) -> Restored:
    """Undo a removal."""
    state, targets = draft.state, draft.state.inventory.targets
    # Removed hosts that have no rank now are numbered after the others, so they can be named too.
    every = Nodes.numbered(Hostlist.join([state.nodes.hosts, targets.banned_absent]))
    if present := (named := resolve(every, hosts)) & state.ranks:
        text = f"{brief(every.hosts_of(present))} was not removed: see 'fluxres resource status'"
        raise OSError(errno.EEXIST, text)
    follows_config = targets.reload and targets.reload.origin == CONFIG
    if follows_config and (dropped := named & (targets.removed - targets.banned)):
        raise InputError(
            f"the config does not have {brief(every.hosts_of(dropped))}: "
            "add it there, and run 'fluxres config reload'"
        )
    ranks, nodelist = named & state.nodes.ranks, str(every.hosts_of(named))
    seq = draft.post(events.Join(ranks, nodelist, events.RESTORE, **order.author)).seq
    inventory = draft.state.inventory
    adopt(draft, inventory, state.resources.updated(inventory.described.select(ranks)), hold)
    return Restored(seq, every.hosts_of(named - state.online))


def reload(
    draft: Draft,
    resources: ResourceSet,
    graph: "Graph | None",
    origin: str,
    hold: Hold,
    *,
    force: bool,
) -> Resized:
    """A file that has no graph says nothing about racks, so the instance keeps its own."""
    before, old = draft.state, draft.state.inventory
    new = old.replaced(resources, old.graph if graph is None else graph, origin)
    if before.nodes.ranks <= new.removed and not force:
        raise InputError(
            f"{origin} has {brief(resources.hosts) or 'no host'}, and none of this instance's "
            f"{brief(before.nodes.hosts.unique())}: use --force to remove them all"
        )
    new = new.as_reload(
        origin, old.fingerprint, has_own_graph=graph is not None or old.has_own_graph
    )
    seq = adopt(draft, new, new.described, hold)
    return Resized(seq, hosts=changed_hosts(before, draft.state))


def extend(draft: Draft, more: ResourceSet, expiration: float | None, hold: Hold) -> IdSet:
    """A child instance's allocation has changed. Returns the ranks that `more` gets."""
    old, given = draft.state.inventory, draft.state.inventory.given
    more = appended(more, old.nodes)._replace(
        expiration=given.expiration if expiration is None else expiration,
        starttime=given.starttime,
        scheduling=given.scheduling,
        nslots=0,
    )
    new = old._replace(
        given=given.updated(more), sources=(*old.sources, Source("R", _PARENT, more))
    ).with_targets(
        brokers=len(old.nodes.ranks) + more.nnodes if more.ranks else old.targets.brokers
    )
    new = new.as_reload(_PARENT, old.fingerprint, has_own_graph=old.has_own_graph)
    adopt(draft, new, draft.state.resources.updated(more), hold)
    return more.ranks


def adopt(draft: Draft, inventory: Inventory, known: ResourceSet, hold: Hold) -> int:
    """Post the events that lead to this inventory. Returns the number of `resource-define`."""
    before, hosts_of = draft.state, inventory.nodes.hosts_of
    if added := inventory.nodes.ranks - inventory.removed - before.ranks:
        draft.post(events.Join(added, str(hosts_of(added)), events.RELOAD))
    if removed := inventory.removed - before.removed:
        draft.post(events.Remove(removed, str(hosts_of(removed)), events.RELOAD))
    attachment = {"R": encode_r(known), "targets": jsontext.to_builtins(inventory.targets)}
    seq = draft.post(events.ResourceDefine(events.RELOAD), None, attachment).seq
    draft.state = replace(draft.state, inventory=inventory, resources=known)
    maintenance.drain_returned(draft, before)
    hold(draft)
    eventlog.post_up_and_down(draft)
    return seq


def changed_hosts(before: State, after: State) -> dict[str, Hostlist]:
    """A host list for each kind of change that there is between the two states."""
    redefined = after.inventory.given.differences_from(before.inventory.given)
    changes = {
        "added": after.ranks - before.ranks,
        "removed": before.ranks - after.ranks,
        "changed": redefined & before.ranks & after.ranks,
        "excluded": after.excluded - before.excluded,
        "included": before.excluded - after.excluded,
    }
    return {name: after.nodes.hosts_of(ranks) for name, ranks in changes.items() if ranks}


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
