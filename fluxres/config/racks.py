"""The [topology] table, which names racks, chassis, switches and power feeds in a line each."""

import re
from graphlib import CycleError, TopologicalSorter

from fluxres.config.table import Config
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.graph.groups import TYPES, Group, graph_of, groups_in
from fluxres.model.graph.values import Graph
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

MAX_GROUPS, MAX_MEMBERS = 20_000, 4_000_000  # A host is a member of each group above it.

NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)


def with_topology(
    config: Config, graph: Graph | None, nodes: Nodes, excluded: IdSet, warnings: list[str]
) -> Graph:
    """The graph of [topology], or else the one that a file has given."""
    if graph is None:
        graph = _read_topology(config, nodes, warnings)
    elif config.table.get("topology"):
        raise config.fault("topology", "a file of JGF gives a graph too: keep one of the two")
    warnings += _hosts_outside(graph, nodes, excluded)
    return graph


def _read_topology(config: Config, nodes: Nodes, warnings: list[str]) -> Graph:
    """A group's members are hosts, or other groups. A host's name wins if it could be either."""
    keys = _keys(config)
    lists = dict(zip(keys, Hostlist.parse_all([text for _, text in keys.values()]), strict=True))
    _check_size(config, sum(map(len, lists.values())))
    names = Hostlist(keys).without(nodes.hosts)
    inner = {name: list(names.select(names.find(members))) for name, members in lists.items()}
    hosts = {name: members.without(Hostlist(inner[name])) for name, members in lists.items()}
    if strangers := Hostlist.join(hosts.values()).unique().without(nodes.hosts):
        warnings.append(
            f"[topology] names {brief(strangers, 200)}, which the instance does not have"
        )
    # They may join later, and are then in their place.
    every, ranks, size = (
        Nodes.numbered(Hostlist.join([nodes.hosts, strangers])),
        dict[str, IdSet](),
        0,
    )
    try:
        for name in TopologicalSorter(inner).static_order():
            below = [ranks[member] for member in inner[name]]
            ranks[name] = IdSet.union_of([every.ranks_of(hosts[name]), *below])
            _check_size(config, size := size + len(ranks[name]))
    except CycleError as error:
        name = error.args[1][0]
        problem = f"{name} would lie in itself ({brief(' > '.join(error.args[1]))}): break the ring"
        raise config.fault(f"topology.{keys[name][0]}.{name}", problem) from None
    with config.checking("topology"):
        return graph_of(
            [Group(type_, name, ranks[name]) for name, (type_, _) in keys.items()], every
        )


def _keys(config: Config) -> dict[str, tuple[str, str]]:
    """The type and the members of each group, by its name."""
    keys: dict[str, tuple[str, str]] = {}
    for type_ in TYPES:
        for name, members in config.get(f"topology.{type_}", {}).items():
            with config.checking(f"topology.{type_}.{brief(name)}"):
                if not NAME.fullmatch(name):
                    mend = "use up to 128 letters, digits, '.', '-' and '_'"
                    raise InputError(f"{quote(name)} cannot name a {type_}: {mend}")
                if name in keys:
                    raise InputError(f"a {keys[name][0]} is called {name} too: rename one")
            keys[name] = type_, members
    if len(keys) > MAX_GROUPS:
        raise config.fault("topology", f"it has {len(keys)} groups, and the limit is {MAX_GROUPS}")
    return keys


def _check_size(config: Config, members: int) -> None:
    if members > MAX_MEMBERS:
        raise config.fault("topology", f"its groups have over {MAX_MEMBERS} members: name fewer")


def _hosts_outside(graph: Graph, nodes: Nodes, excluded: IdSet) -> list[str]:
    """Name the hosts that lie in no rack though others do, and so for the other types of group."""
    groups, warnings = groups_in(graph, nodes), []
    for type_ in (type_ for type_ in TYPES if type_ != "chassis"):  # Many nodes have no chassis.
        inside = IdSet.union_of(group.ranks for group in groups if group.type == type_)
        if inside and (outside := nodes.ranks - inside - excluded):
            place = {"power": "on no power feed", "switch": "on no switch"}.get(type_)
            hosts = brief(nodes.hosts_of(outside).unique(), 200)
            warnings.append(f"{hosts}: {place or f'in no {type_}'}, unlike the other hosts")
    return warnings
