"""Unions, intersections and differences of resource sets, and the renumbering of their ranks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape


def union(sets: Iterable[ResourceSet]) -> ResourceSet:
    """Unite resource sets, in any order.

    Ids and properties add up, and the larger memory counts.
    """
    parts = list(sets)
    if len(parts) == 1:
        return parts[0]
    shapes = rankmap.partition(item for part in parts for item in part.shapes.items())
    memory = rankmap.partition(item for part in parts for item in part.memory.items())
    starttime, expiration = _common_lifetime(parts)
    return ResourceSet(
        Nodes.union_of(part.nodes for part in parts),
        rankmap.group((_unite(all_shapes), ranks) for all_shapes, ranks in shapes),
        rankmap.group((max(sizes), ranks) for sizes, ranks in memory),
        rankmap.group(item for part in parts for item in part.properties.items()),
        starttime,
        expiration,
        scheduling=min((p.scheduling for p in parts if p.scheduling), key=repr, default=None),
    )


def _unite(shapes: list[Shape]) -> Shape:
    if len(shapes) == 1:
        return shapes[0]
    cores = IdSet.union_of(shape.cores for shape in shapes)
    gpus = IdSet.union_of(shape.gpus for shape in shapes)
    fitting = (shape.with_ids(cores, gpus) for shape in shapes if shape.has_layout)
    return max(fitting, key=lambda s: (s.has_layout, repr(s)), default=Shape(cores, gpus))


def _common_lifetime(parts: list[ResourceSet]) -> tuple[float, float]:
    """The time in which all parts are valid. If there is none, the time that spans them all."""
    starts = [part.starttime for part in parts] or [0.0]
    ends = [part.expiration for part in parts if part.expiration] or [0.0]
    return (min(starts), max(ends)) if 0 < min(ends) <= max(starts) else (max(starts), min(ends))


def intersection(one: ResourceSet, other: ResourceSet) -> ResourceSet:
    """Keep the ids that both sets have. Memory, properties and times are those of `one`."""
    return _combine(one, other, IdSet.__and__)


def difference(one: ResourceSet, other: ResourceSet) -> ResourceSet:
    return _combine(one, other, IdSet.__sub__)


def _combine(
    one: ResourceSet, other: ResourceSet, operation: Callable[[IdSet, IdSet], IdSet]
) -> ResourceSet:
    Nodes.union_of([one.nodes, other.nodes])  # Raises if the sets give one rank two hosts.
    shapes = []
    for ours, theirs, ranks in rankmap.cross(one.shapes, other.shapes):
        left, right = ours or Shape(), theirs or Shape()
        shape = left.with_ids(operation(left.cores, right.cores), operation(left.gpus, right.gpus))
        if shape.cores or shape.gpus:
            shapes.append((shape, ranks))
    kept = one.select(IdSet.union_of(ranks for _, ranks in shapes))
    return kept._replace(shapes=rankmap.group(shapes), nslots=0)


def renumber(resources: ResourceSet, nodes: Nodes) -> ResourceSet:
    """Give each rank the number that its identity has in `nodes`.

    Ranks that `nodes` lacks are dropped.
    """
    if resources.nodes == nodes:
        return resources
    return _moved(resources, nodes, mover(resources.nodes, nodes))


def appended(resources: ResourceSet, nodes: Nodes) -> ResourceSet:
    """Give the ranks the numbers that follow those of `nodes`, whatever their hosts are called."""
    every = Nodes.numbered(Hostlist.join([nodes.hosts, resources.hosts]))
    new = every.ranks - nodes.ranks
    return _moved(resources, every, lambda ranks: new.at(resources.ranks.positions(ranks)))


def _moved(resources: ResourceSet, nodes: Nodes, move: Callable[[IdSet], IdSet]) -> ResourceSet:
    def moved(values: Mapping[Any, IdSet]) -> dict[Any, IdSet]:
        return rankmap.group((value, move(ranks)) for value, ranks in values.items())

    return resources._replace(
        nodes=nodes.select(move(resources.ranks)),
        shapes=moved(resources.shapes),
        memory=moved(resources.memory),
        properties=moved(resources.properties),
    )


def align(resources: ResourceSet, nodes: Nodes) -> ResourceSet:
    """Renumber `resources`, so that it can be combined with a set on `nodes`.

    A host that `nodes` has gets its rank there. The other hosts keep their ranks if all of those
    ranks are free. Otherwise they follow the highest rank of `nodes`.
    """
    own = resources.nodes
    shared = own.ranks_of(nodes.hosts)
    others = own.select(own.ranks - shared)
    if own.hosts.has_repeats and own.select(nodes.ranks) == nodes.select(own.ranks):
        return resources  # Names cannot tell ranks on one host apart, and the ranks agree already.
    extra = own.hosts.minus(nodes.hosts)
    if extra != others.hosts or not others.ranks.isdisjoint(nodes.ranks):
        start = nodes.ranks.last + 1
        ranks = IdSet.from_ranges([(start, start + len(extra) - 1)])
        return renumber(resources, Nodes(nodes.ranks | ranks, Hostlist.join([nodes.hosts, extra])))
    return renumber(resources, Nodes.union_of([nodes, others]))


def mover(old: Nodes, new: Nodes) -> Callable[[IdSet], IdSet]:
    """Make a function that maps ranks in `old` to the ranks that the same nodes have in `new`."""
    if (
        len(new.hosts) >= len(old.hosts)
        and new.hosts.select(IdSet.below(len(old.hosts))) == old.hosts
    ):
        return lambda ranks: new.ranks.at(old.ranks.positions(ranks))
    if not (old.hosts.has_repeats or new.hosts.has_repeats):
        return lambda ranks: new.ranks_of(old.hosts_of(ranks))
    rank_of = {identity: rank for rank, identity in new.identities()}
    moves = {rank: rank_of[identity] for rank, identity in old.identities() if identity in rank_of}
    return lambda ranks: IdSet(moves[rank] for rank in ranks if rank in moves)
