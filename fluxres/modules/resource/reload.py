"""`config reload`: a configuration that was read again becomes events, or is refused. No I/O."""

from fluxres.config.site import Site
from fluxres.messages.resource import Resized
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.setops import mover, renumber
from fluxres.model.sources import with_probes
from fluxres.modules.resource import eventlog, events, supply
from fluxres.modules.resource.eventlog import Draft
from fluxres.modules.resource.inventory import Hold, adopt, changed_hosts
from fluxres.modules.resource.state.inventory import CONFIG, Inventory, fingerprint_of


def reconfigure(
    draft: Draft, old: Site, new: Site, keys: list[str], userid: int, hold: Hold, *, force: bool
) -> Resized:
    """`keys` are those that differ."""
    before = draft.state
    inventory = _with_brokers(_reread(before.inventory, old, new), new)
    nodes, has_changed = inventory.nodes, inventory is not before.inventory
    if not force and before.ranks and before.ranks <= inventory.removed:
        raise InputError(
            f"the config has none of this instance's {brief(before.present.hosts.unique())}: "
            "check its files, or use --force to remove them all"
        )
    if keys or has_changed:
        draft.post(events.Reconfigure(keys, userid))
    if (excluded := mover(new.nodes, nodes)(new.excluded)) != before.excluded:
        draft.post(events.Exclude(excluded, str(nodes.hosts_of(excluded))))
        hold(draft)
    supply.configure(draft, new.supplies)
    if has_changed:
        probed = before.resources.select(before.resources.ranks - before.inventory.described.ranks)
        known = with_probes(inventory.given, probed._replace(properties={}))
        adopt(draft, inventory, known.select(known.ranks - inventory.removed), hold)
    eventlog.post_up_and_down(draft)
    return Resized(draft.state.seq, keys, changed_hosts(before, draft.state), new.warnings)


def _reread(inventory: Inventory, old: Site, new: Site) -> Inventory:
    """Of the nodes that the new config lacks, it removes only those that the old one named."""
    targets, fingerprint = inventory.targets, fingerprint_of(new.merged.given)
    if fingerprint == inventory.fingerprint:
        graphs = [graph and graph.to_json() for graph in (new.graph, inventory.graph)]
        if inventory.has_own_graph or graphs[0] == graphs[1]:
            return inventory
        if targets.reload and (origin := targets.reload.origin) != CONFIG:  # It gave no racks.
            with_graph = inventory._replace(graph=new.graph)
            return with_graph.as_reload(origin, fingerprint, has_own_graph=False)
    inventory = inventory.replaced(new.merged.given.select(new.named.ranks), new.graph, CONFIG)
    nodes = inventory.nodes
    dropped = inventory.removed & (targets.removed | mover(old.named, nodes)(old.named.ranks))
    sources = (s._replace(resources=renumber(s.resources, nodes)) for s in new.merged.sources)
    return (
        inventory._replace(sources=tuple(sources))
        .with_targets(removed=dropped | targets.banned, banned=targets.banned)
        .with_bans(targets.banned_absent)
        .as_reload(CONFIG, fingerprint, has_own_graph=False)
    )


def _with_brokers(inventory: Inventory, site: Site) -> Inventory:
    """A broker takes its rank from its place in bootstrap.hosts, so that must be its rank here."""
    if site.bootstrap is None:
        return inventory
    hosts = site.bootstrap.nodes.hosts
    running = inventory.nodes.hosts_of(IdSet.below(len(hosts)))
    if running != hosts:
        rank, (there, here) = next(
            pair for pair in enumerate(zip(hosts, running, strict=True)) if len(set(pair[1])) > 1
        )
        raise InputError(
            f"bootstrap.hosts would make {there} rank {rank}, which is {here} while the instance "
            "runs: add or drop hosts only at the end of the list, or restart every broker"
        )
    is_enough = len(hosts) <= inventory.targets.brokers
    return inventory if is_enough else inventory.with_targets(brokers=len(hosts))
