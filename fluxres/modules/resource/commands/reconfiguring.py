"""`config reload`: a configuration that was read again becomes events, or is refused. No I/O."""

from fluxres.config.site import Site
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import mover
from fluxres.model.sources import with_probes
from fluxres.modules.resource.commands import resizing, supplying
from fluxres.modules.resource.reslog import Observer
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft
from fluxres.wire.message import Json


def reconfigure(
    draft: Draft,
    old: Site,
    new: Site,
    keys: list[str],
    userid: int,
    hold: Observer,
    *,
    force: bool,
) -> Json:
    """`keys` are those that differ.

    `hold` keeps ranks that come back pending until they have been checked.
    """
    before = draft.state
    roster = before.roster.reconfigured(new.merged, new.graph, old.named, new.named)
    roster = _with_brokers(roster, new)
    nodes = roster.given.nodes
    if not force and before.ranks and before.ranks <= roster.removed:
        raise InputError(
            f"the config has none of this instance's {brief(before.targets.hosts.unique())}: "
            "check its files, or use --force to remove them all"
        )
    excluded = mover(new.nodes, nodes)(new.excluded)
    if keys or roster is not before.roster:
        draft.log("reconfigure", keys=keys, userid=userid)
        draft.needs_checkpoint = True
    if excluded != before.excluded:
        draft.log("exclude", idset=str(excluded), nodelist=str(nodes.hosts_of(excluded)))
        draft.update(excluded=excluded)
        hold(draft)
    supplying.configure(draft, new.supplies, before.stock)
    if roster is not before.roster:
        probed = before.resources.select(before.resources.ranks - before.roster.described)
        known = with_probes(roster.given, probed._replace(properties={}))
        known = known.select(known.ranks - roster.removed)
        resizing.log_targets(draft, roster)
        draft.log("resource-define", encode_r(known), method="reload")
        resizing.adopt(draft, roster, known, hold)
    elif draft.state.seq > before.seq:  # Discover tells of pools, and acquire of what is excluded.
        resizing.adopt(draft, roster)
    hosts = resizing.changed_hosts(before, draft.state)
    return {"seq": draft.state.seq, "keys": keys, "hosts": hosts, "warnings": new.warnings}


def _with_brokers(roster: Roster, site: Site) -> Roster:
    """A broker takes its rank from its place in bootstrap.hosts, so that must be its rank here."""
    if site.bootstrap is None:
        return roster
    hosts = site.bootstrap.nodes.hosts
    running = roster.given.nodes.hosts_of(IdSet.below(len(hosts)))
    if running != hosts:
        rank, (there, here) = next(
            pair for pair in enumerate(zip(hosts, running, strict=True)) if len(set(pair[1])) > 1
        )
        raise InputError(
            f"bootstrap.hosts would make {there} rank {rank}, which is {here} while the instance "
            "runs: add or drop hosts only at the end of the list, or restart every broker"
        )
    return roster if len(hosts) <= roster.brokers else roster._replace(brokers=len(hosts))
