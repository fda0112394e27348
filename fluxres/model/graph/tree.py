"""Draws a resource set and its graph as a folded tree, one for each subsystem."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from fluxres.model.errors import inert
from fluxres.model.graph.values import CONTAINMENT, Graph, Vertex, natural_order
from fluxres.model.graph.walk import Target, Walk
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet

_MIN_NAME_CHARS = 16


class _Branch(NamedTuple):
    """A line of the tree and the lines under it. Siblings with equal `look` are folded."""

    look: Hashable
    names: list[str]
    detail: str
    children: list["_Branch"]
    noun: str = ""  # What to count the names as, if they are hosts.


def draw_tree(
    resources: ResourceSet, graph: Graph | None, states: Mapping[str, IdSet], width: int = 80
) -> Iterator[str]:
    """A rank takes the first label in `states` that has it. Lists too long for `width` are cut."""
    walk = Walk(graph)
    shown, targets = set[int](), list[Target]()
    for target, needs in walk.steps(resources.nodes, resources.ranks):
        walk.graph.ancestry(needs, shown)
        targets += [target] if target else []
    leaves = _node_branches(resources, targets, states)
    subsystems = {subsystem for index in shown for subsystem, _ in walk.vertices[index].paths}
    for subsystem in (CONTAINMENT, *sorted(subsystems - {CONTAINMENT})):
        for root in _fold(_roots(walk, sorted(shown), leaves, subsystem)):
            title = "" if subsystem == CONTAINMENT else f"{subsystem}: "
            yield from _lines(root, inert(title), "", width)


def _node_branches(
    resources: ResourceSet, targets: list[Target], states: Mapping[str, IdSet]
) -> list[tuple[Target, _Branch]]:
    shapes = {rank: shape for shape, ranks in resources.shapes.items() for rank in ranks}
    memory = {rank: size for size, ranks in resources.memory.items() for rank in ranks}
    labels = {rank: label for label, ranks in reversed(list(states.items())) for rank in ranks}
    order = {label: place for place, label in enumerate(states)}
    leaves = []
    for target in sorted(targets, key=lambda t: order.get(labels.get(t.rank, ""), len(order))):
        shape, size, label = shapes[target.rank], memory.get(target.rank), labels.get(target.rank)
        facts = [
            _count(len(shape.cores), "core"),
            _count(len(shape.gpus), "GPU") if shape.gpus else "",
            "" if size is None else _memory(size),
        ]
        detail = ", ".join(filter(None, facts))
        noun = f"{label or ''} {target.placement.vertex.type}".strip()
        leaves.append((target, _Branch((noun, detail), [target.host], detail, [], noun)))
    return leaves


def _roots(
    walk: Walk, shown: list[int], leaves: list[tuple[Target, _Branch]], subsystem: str
) -> list[_Branch]:
    under: dict[int | None, list[int]] = {}
    for index in shown:
        if (parent := _parent(walk, index, subsystem)) is not None or walk.vertices[index].depth(
            subsystem
        ):
            under.setdefault(parent, []).append(index)
    nodes: dict[int | None, list[_Branch]] = {}
    for target, leaf in leaves:
        edges = (e for e in target.placement.edges if e.label.subsystem == subsystem)
        parents: list[int | None] = [e.source for e in edges if e.source >= 0 and e.target == ~0]
        for parent in parents or ([None] if subsystem == CONTAINMENT else []):
            nodes.setdefault(parent, []).append(leaf)

    def branches(parent: int | None) -> list[_Branch]:
        upper = (_branch(walk.vertices[i], _fold(branches(i))) for i in under.get(parent, ()))
        return [*upper, *nodes.get(parent, ())]

    return branches(None)


def _parent(walk: Walk, index: int, subsystem: str) -> int | None:
    """Other subsystems may be any graph: there, draw the first edge that the paths agree with."""
    depth = walk.vertices[index].depth(subsystem)
    for source, _, label in walk.graph.edges_into.get(index, ()):
        if label.subsystem == subsystem and (
            subsystem == CONTAINMENT or 0 < walk.vertices[source].depth(subsystem) < depth
        ):
            return source
    return None


def _branch(vertex: Vertex, children: list[_Branch]) -> _Branch:
    amount = f"{vertex.size} {vertex.unit}".strip() if vertex.unit or vertex.size != 1 else ""
    detail = ", ".join(filter(None, (amount, "down" if vertex.status else "")))
    # Numbers of nodes are left out, or a busy cluster would have no two racks alike.
    look = vertex.type, detail, frozenset(child.look for child in children)
    return _Branch(look, [vertex.name], detail, children)


def _fold(siblings: list[_Branch]) -> list[_Branch]:
    groups: dict[Hashable, list[_Branch]] = {}
    for branch in siblings:
        groups.setdefault(branch.look, []).append(branch)
    return [
        group[0]._replace(
            names=[name for branch in group for name in branch.names],
            children=_fold([child for branch in group for child in branch.children]),
        )
        for group in groups.values()
    ]


def _lines(branch: _Branch, lead: str, indent: str, width: int) -> Iterator[str]:
    distinct = sorted(set(branch.names), key=natural_order)
    if branch.noun:
        detail = f"{_count(len(branch.names), branch.noun)} of {branch.detail}"
    else:
        total = f"{len(branch.names)} in all" if len(distinct) < len(branch.names) else ""
        detail = ", ".join(filter(None, (branch.detail, total)))
    tail = inert(f": {detail}") if detail else ""
    names, room = inert(str(Hostlist(distinct))), max(width - len(lead + tail), _MIN_NAME_CHARS)
    if len(names) > room:
        whole, comma, _ = names[: room - 3].rpartition(",")
        names = f"{whole + comma or names[: room - 3]}..."
    yield lead + names + tail
    for place, child in enumerate(branch.children, 1):
        twig, stem = ("└─ ", "   ") if place == len(branch.children) else ("├─ ", "│  ")
        yield from _lines(child, indent + twig, indent + stem, width)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _memory(size_bytes: int) -> str:
    """Coarse, so that nodes a few MB apart share a line."""
    if size_bytes < 2**30:
        return f"{size_bytes / 2**20:.0f} MiB"
    return f"{round(size_bytes / 2**30, 1 if size_bytes < 10 * 2**30 else 0):.12g} GiB"
