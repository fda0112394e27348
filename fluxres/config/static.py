"""The resources that [[resource.config]] entries give."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.hostlist import MAX_HOSTS, Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import mover
from fluxres.model.shape import Shape
from fluxres.model.size import parse_size
from fluxres.model.sources import with_new_targets


def read_entries(entries: Sequence[Mapping[str, Any]]) -> ResourceSet:
    """The entries must have passed the schema. Ids and properties add up; a later memory wins."""
    lists = [Hostlist.parse(entry["hosts"]) for entry in entries]
    nodes, ranks = _number(lists)
    pairs = list(zip(entries, ranks, strict=True))
    cores, gpus = (
        _unite((IdSet.parse(entry[key], strict=False), r) for entry, r in pairs if key in entry)
        for key in ("cores", "gpus")
    )
    shapes = [(Shape(c or EMPTY, g or EMPTY), r) for c, g, r in rankmap.cross(cores, gpus)]
    memory, sized = [], EMPTY
    for entry, held in reversed(pairs):
        if "memory" in entry:
            memory.append((parse_size(entry["memory"]), held - sized))
            sized |= held
    return ResourceSet(
        nodes,
        rankmap.group([*shapes, (Shape(), nodes.ranks - IdSet.union_of(r for _, r in shapes))]),
        rankmap.group(memory),
        rankmap.group(
            (name.strip(), r) for entry, r in pairs for name in entry.get("properties", [])
        ),
    )


def _number(lists: list[Hostlist]) -> tuple[Nodes, list[IdSet]]:
    """Ranks in the order in which targets first appear, and the ranks of each list."""
    names = Hostlist.join(lists).unique()
    if len(names) > MAX_HOSTS:
        raise InputError(f"the entries name {len(names)} hosts, and the limit is {MAX_HOSTS}")
    if any(len(hosts.unique()) < len(hosts) for hosts in lists):  # Several ranks on one host.
        every = Hostlist()
        for hosts in lists:
            every = with_new_targets(every, hosts)
        nodes = Nodes.numbered(every)
        return nodes, [mover(Nodes.numbered(h), nodes)(IdSet.below(len(h))) for h in lists]
    fresh, seen = [], EMPTY
    for hosts in lists:
        places = names.find(hosts)
        fresh.append(hosts.without(names.select(places & seen)))
        seen |= places
    nodes = Nodes.numbered(Hostlist.join(fresh))
    return nodes, [nodes.ranks_of(hosts) for hosts in lists]


def _unite(pairs: Iterable[tuple[IdSet, IdSet]]) -> dict[IdSet, IdSet]:
    """From (ids, ranks) pairs that may overlap, each rank's ids together."""
    united: dict[IdSet, IdSet] = {}
    seen = EMPTY
    for ids, ranks in rankmap.group(pairs).items():
        if ranks.isdisjoint(seen) and ids not in united:
            united[ids] = ranks
        else:
            crossed = rankmap.cross(united, {ids: ranks})
            united = rankmap.group(((a or EMPTY) | (b or EMPTY), r) for a, b, r in crossed)
        seen |= ranks
    return united
