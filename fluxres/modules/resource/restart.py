"""Begins a run: the nodes of the config, with what admins changed while earlier runs went on."""

import errno
import json
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fluxres.config.site import Site
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.pools import Supply
from fluxres.model.rformat import decode_r
from fluxres.model.setops import mover, renumber
from fluxres.model.sources import overlay, with_new_targets
from fluxres.modules.resource import events, maintenance, supply
from fluxres.modules.resource.eventlog import Draft
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.inventory import CONFIG, Inventory, Targets, undescribed
from fluxres.store import jsontext
from fluxres.store.rows import first_number_after_restore


class Start(NamedTuple):
    is_system_instance: bool = False  # Then the other brokers may have outlived the last run.
    is_reload: bool = False  # Only this module starts again.
    renumber: bool = False  # Start even if brokers that may be running lose their ranks.
    is_restored: bool = False  # The store is a copy.
    last_alive: float = 0.0  # When the last run crashed.


def configured_inventory(site: Site, size: int) -> Inventory:
    given = site.merged.given
    targets = Targets(given.ranks, size, removed=given.ranks - (site.limit or given).ranks)
    return Inventory(given, targets, site.merged.sources, site.graph, given)


def restart(
    draft: Draft, configured: Inventory, excluded: IdSet, pools: Mapping[str, Supply], start: Start
) -> None:
    before = draft.state
    inventory = _continued(before, configured, start) if before.nodes.ranks else configured
    nodes, next_window = inventory.nodes, before.windows.next_id
    if not start.is_reload:  # The config counts ranks in its own order.
        excluded = mover(configured.nodes, nodes)(excluded)
    if start.is_restored:  # Windows that were added after the copy was made have had their ids.
        next_window = max(next_window, first_number_after_restore(draft.now, 1000))
    last_alive = start.last_alive if before.nodes.ranks else 0.0
    draft.post(
        events.Restart(nodes.ranks, EMPTY, str(nodes.hosts), last_alive, excluded),
        attachment={"targets": jsontext.to_builtins(inventory.targets), "next_window": next_window},
    )
    draft.state = replace(draft.state, inventory=inventory, resources=inventory.described)
    draft.needs_checkpoint = True
    dropped = inventory.removed - inventory.targets.banned
    if dropped and start.is_system_instance and not (start.is_reload or inventory.targets.reload):
        draft.post(events.Remove(dropped, draft.state.nodelist(dropped), events.RELOAD))
    maintenance.drain_returned(draft, before)
    supply.configure(draft, pools)


def _continued(before: State, configured: Inventory, start: Start) -> Inventory:
    """Ranks that had joined stay only if their brokers can have lasted."""
    old, inventory = before.nodes, _with_changes(before.inventory, configured, start)
    running = before.online - IdSet([0]) - before.removed
    if start.is_system_instance and start.is_reload:
        inventory = _keeping_ranks(inventory, old.hosts)
    elif start.is_system_instance and running and not (start.renumber or before.ended_instance):
        table = configured.nodes.hosts_of(IdSet.below(configured.targets.brokers))
        inventory = _sparing(old, running, inventory, table)
    if reload := inventory.targets.reload:  # Its ranks may have moved.
        inventory = inventory.as_reload(
            reload.origin, reload.over, has_own_graph=reload.has_own_graph
        )
    move = mover(configured.nodes, inventory.nodes)
    return inventory.with_targets(configured=move(configured.nodes.ranks))


def _with_changes(last: Inventory, configured: Inventory, start: Start) -> Inventory:
    """The configured nodes, with the reload, joins and removals of the last run.

    A new run has read the config itself, so it has no use for an earlier `config reload`.
    """
    old, removed, banned = last.nodes, last.removed, last.targets.banned
    inventory, reload = configured, last.targets.reload
    brokers = IdSet.below(
        last.targets.brokers if start.is_system_instance or start.is_reload else 0
    )
    if reload and (
        start.is_reload or (reload.origin != CONFIG and reload.over == configured.fingerprint)
    ):
        from fluxres.model.graph import Graph

        document, graph = json.loads(reload.document), configured.graph
        if reload.has_own_graph or start.is_reload:
            graph = Graph.from_json(document["graph"]) if document["graph"] else None
        reloaded = Inventory(decode_r(document["R"]))
        reloaded = _with_hosts(reloaded, old.hosts_of(old.ranks - reloaded.nodes.ranks))
        inventory = inventory.replaced(reloaded.given, graph, reload.origin)
        inventory = inventory.with_targets(reload=reload)
    else:
        joined = old.hosts_of(brokers - last.targets.configured - (removed - banned))
        if old.hosts_of(IdSet.below(len(last.targets.configured))) != configured.nodes.hosts:
            joined = joined.without(configured.nodes.hosts)
        # The configuration overrules a reload, and what that left out.
        inventory, removed = _with_hosts(inventory, joined), banned
    move = mover(old, inventory.nodes)
    inventory = inventory.with_targets(
        brokers=max(configured.targets.brokers, (move(brokers) | IdSet([0])).last + 1),
        removed=configured.removed | move(removed),
        banned=move(banned),
    )
    gone = old.hosts_of(banned).without(inventory.nodes.hosts)
    return inventory.with_bans(Hostlist.join([last.targets.banned_absent, gone]).unique())


def _with_hosts(inventory: Inventory, hosts: Hostlist) -> Inventory:
    """More nodes, on the next ranks."""
    if not hosts:
        return inventory
    return inventory.extended(Nodes.numbered(Hostlist.join([inventory.nodes.hosts, hosts])))


def _keeping_ranks(inventory: Inventory, first: Hostlist) -> Inventory:
    """The same nodes, numbered so that the hosts of `first` have the first ranks.

    A host of `first` that the inventory lacks holds its place as a removed one.
    """
    nodes, targets = (
        Nodes.numbered(with_new_targets(first, inventory.nodes.hosts)),
        inventory.targets,
    )
    if nodes == inventory.nodes:
        return inventory
    move, moved = mover(inventory.nodes, nodes), renumber(inventory.given, nodes)
    sources = (s._replace(resources=renumber(s.resources, nodes)) for s in inventory.sources)
    return (
        inventory._replace(given=overlay(undescribed(nodes), moved), sources=tuple(sources))
        .with_targets(
            brokers=(move(IdSet.below(targets.brokers)) | IdSet([0])).last + 1,
            removed=move(targets.removed) | (nodes.ranks - moved.ranks),
            banned=move(targets.banned),
        )
        .with_bans(targets.banned_absent)
    )


def _sparing(old: Nodes, running: IdSet, inventory: Inventory, table: Hostlist) -> Inventory:
    """An inventory in which the brokers that outlived rank 0 keep their ranks, or else a refusal.

    A broker that loses its rank exits, and its jobs fail. `table` is bootstrap.hosts, from which
    brokers take their ranks. Hosts that joined are not in it, and can keep theirs by name.
    """
    nodes, were = inventory.nodes, old.select(running)
    if nodes.select(running) == were:
        return inventory
    dropped = were.hosts.minus(nodes.hosts)
    kept = _keeping_ranks(inventory, old.hosts_of(IdSet.below(running.last + 1)))
    if not dropped and kept.nodes.hosts_of(IdSet.below(len(table))) == table:
        return kept
    same = IdSet(rank for rank in running & nodes.ranks if nodes.host_of(rank) == old.host_of(rank))
    moved = old.hosts_of(running - same).minus(dropped)
    effects = [
        f"{verb} {brief(hosts)}"
        for verb, hosts in [("drop", dropped), ("renumber", moved)]
        if hosts
    ]
    raise OSError(
        errno.EBUSY,
        f"the config would {' and '.join(effects)}, where brokers and jobs may be running: "
        "put the hosts back as they were, and make the change with 'fluxres config reload' or "
        "after 'fluxres shutdown'. Or start once with --renumber, which ends those jobs",
    )
