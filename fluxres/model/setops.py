"""Set operations on resource sets, and new numbers for their ranks."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape


def union(sets: Iterable[ResourceSet]) -> ResourceSet:
    """Ids and properties add up, and the larger memory counts. The order makes no difference."""
    parts = list(sets)
    memory = reduce(_larger, (part.memory for part in parts), dict[int, IdSet]())
    starttime, expiration = _common_time(parts)
    return ResourceSet(
        Nodes.union_of(part.nodes for part in parts),
        _unite_shapes(parts),
        memory,
        rankmap.group(item for part in parts for item in part.properties.items()),
        starttime,
        expiration,
        scheduling=min((p.scheduling for p in parts if p.scheduling), key=repr, default=None),
    )


def _unite_shapes(parts: list[ResourceSet]) -> dict[Shape, IdSet]:
    seen: Mapping[frozenset[Shape], IdSet] = {}
    for part in parts:
        seen = rankmap.group(
            ((before or frozenset()) | ({shape} if shape else set()), ranks)
            for before, shape, ranks in rankmap.cross(seen, part.shapes)
        )
    united = []
    for shapes, ranks in seen.items():
        cores = IdSet.union_of(shape.cores for shape in shapes)
        gpus = IdSet.union_of(shape.gpus for shape in shapes)
        fitting = [shape.with_ids(cores, gpus) for shape in shapes]
        united.append((max(fitting, key=lambda shape: (shape.has_layout, repr(shape))), ranks))
    return rankmap.group(united)


def _larger(one: Mapping[int, IdSet], other: Mapping[int, IdSet]) -> dict[int, IdSet]:
    return rankmap.group((max(a or 0, b or 0), ranks) for a, b, ranks in rankmap.cross(one, other))


def _common_time(parts: list[ResourceSet]) -> tuple[float, float]:
    """When all parts are valid; if there is no such time, the span of them all."""
    starts = [part.starttime for part in parts] or [0.0]
    ends = [part.expiration for part in parts if part.expiration] or [0.0]
    return (min(starts), max(ends)) if 0 < min(ends) <= max(starts) else (max(starts), min(ends))


def intersection(one: ResourceSet, other: ResourceSet) -> ResourceSet:
    """The ids that both have, with the memory, properties and times of `one`."""
    return _combine(one, other, IdSet.__and__)


def difference(one: ResourceSet, other: ResourceSet) -> ResourceSet:
    return _combine(one, other, IdSet.__sub__)


def _combine(
    one: ResourceSet, other: ResourceSet, operation: Callable[[IdSet, IdSet], IdSet]
) -> ResourceSet:
    Nodes.union_of([one.nodes, other.nodes])  # They must agree on what each rank is.
    shapes = []
    for ours, theirs, ranks in rankmap.cross(one.shapes, other.shapes):
        left, right = ours or Shape(), theirs or Shape()
        shape = left.with_ids(operation(left.cores, right.cores), operation(left.gpus, right.gpus))
        if shape.cores or shape.gpus:
            shapes.append((shape, ranks))
    kept = one.select(IdSet.union_of(ranks for _, ranks in shapes))
    return kept._replace(shapes=rankmap.group(shapes), nslots=0)


def renumber(resources: ResourceSet, nodes: Nodes) -> ResourceSet:
    """Give each target the rank that its identity has in `nodes`. Those without one are dropped."""
    move = mover(resources.nodes, nodes)

    def moved(values: Mapping[Any, IdSet]) -> dict[Any, IdSet]:
        return rankmap.group((value, move(ranks)) for value, ranks in values.items())

    return resources._replace(
        nodes=nodes.select(move(resources.ranks)),
        shapes=moved(resources.shapes),
        memory=moved(resources.memory),
        properties=moved(resources.properties),
    )


def mover(old: Nodes, new: Nodes) -> Callable[[IdSet], IdSet]:
    """A function from ranks in `old` to the ranks that the same targets have in `new`."""
    if (
        len(new.hosts) >= len(old.hosts)
        and new.hosts.select(IdSet.below(len(old.hosts))) == old.hosts
    ):
        return lambda ranks: new.ranks.at(old.ranks.positions(ranks))
    if all(len(nodes.hosts.unique()) == len(nodes.hosts) for nodes in (old, new)):
        return lambda ranks: new.ranks_of(old.hosts_of(ranks))
    rank_of = {identity: rank for rank, identity in new.identities()}
    moves = {rank: rank_of[identity] for rank, identity in old.identities() if identity in rank_of}
    return lambda ranks: IdSet(moves[rank] for rank in ranks if rank in moves)
