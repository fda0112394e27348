"""Draws a resource set and its graph as text: a tree for each subsystem, with siblings folded."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import count_of, inert
from fluxres.model.graph.values import CONTAINMENT, Edge, Graph, Vertex, natural_order
from fluxres.model.graph.walk import Walk
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape

_MIN_NAME_CHARS = 16


class _Position(NamedTuple):
    """The part of a node's place in the graph that the tree shows."""

    type: str
    edges: tuple[Edge, ...]


class _Branch(NamedTuple):
    """A line of the tree and the lines under it. Siblings with one `signature` share a line."""

    signature: Hashable
    names: Hostlist
    detail: str
    children: list["_Branch"]
    noun: str = ""  # If the names are hosts, what to call them, such as "drained node".
    ranks: IdSet = EMPTY  # Of those hosts. A host that has two power feeds is named under each.


def draw_tree(
    resources: ResourceSet, graph: Graph | None, states: Mapping[str, IdSet], width: int = 80
) -> Iterator[str]:
    """The lines of the trees.

    A rank gets the first label in `states` that has it. A list of names that is too long for
    `width` is cut short.
    """
    walk = Walk(graph)
    shown, places = _visit(walk, resources)
    leaves = _node_branches(resources, places, states)
    subsystems = {subsystem for index in shown for subsystem, _ in walk.vertices[index].paths}
    for subsystem in (CONTAINMENT, *sorted(subsystems - {CONTAINMENT})):
        for root in _fold(_roots(walk, sorted(shown), leaves, subsystem)):
            title = "" if subsystem == CONTAINMENT else f"{subsystem}: "
            yield from _lines(root, inert(title), "", width)


def _visit(walk: Walk, resources: ResourceSet) -> tuple[set[int], dict[_Position, IdSet]]:
    """Find the vertices above the nodes that are shown, and the ranks in each position."""
    shown, places = set[int](), dict[_Position, list[int]]()
    # If the graph has no node, all ranks are under its root, and need not be visited one by one.
    visited = resources.ranks if walk.graph.placement_of else EMPTY
    for target, needs in walk.steps(resources.nodes, visited):
        walk.graph.ancestry(needs, shown)
        if target:
            place = _Position(target.placement.vertex.type, target.placement.edges)
            places.setdefault(place, []).append(target.rank)
    if not visited:
        return shown, {
            _Position(walk.under_root.vertex.type, walk.under_root.edges): resources.ranks
        }
    return shown, {place: IdSet(ranks) for place, ranks in places.items()}


def _node_branches(
    resources: ResourceSet, places: Mapping[_Position, IdSet], states: Mapping[str, IdSet]
) -> list[tuple[_Position, _Branch]]:
    """Make a branch for each kind of node in each position, sorted by label and then by rank."""
    sizes = rankmap.cross(resources.shapes, resources.memory)
    kinds = rankmap.group(((shape, size), ranks) for shape, size, ranks in sizes)
    alike = [*rankmap.cross(kinds, places)]
    leaves, left = [], resources.ranks
    for label, labelled in (*states.items(), ("", left)):
        wanted, left = left & labelled, left - labelled
        parts = [(ranks & wanted, kind, place) for kind, place, ranks in alike]
        for ranks, kind, place in sorted((p for p in parts if p[0]), key=lambda p: p[0].first):
            assert kind and kind[0] and place, "every rank has a shape and a place"
            noun, detail = f"{label} {place.type}".strip(), _describe(kind[0], kind[1])
            hosts = resources.nodes.hosts_of(ranks)
            leaves.append((place, _Branch((noun, detail), hosts, detail, [], noun, ranks)))
    return leaves


def _describe(shape: Shape, size_bytes: int | None) -> str:
    facts = [
        count_of(len(shape.cores), "core"),
        count_of(len(shape.gpus), "GPU") if shape.gpus else "",
        "" if size_bytes is None else _memory(size_bytes),
    ]
    return ", ".join(filter(None, facts))


def _roots(
    walk: Walk, shown: list[int], leaves: list[tuple[_Position, _Branch]], subsystem: str
) -> list[_Branch]:
    under: dict[int | None, list[int]] = {}
    for index in shown:
        parent = _parent(walk, index, subsystem)
        if parent is not None or walk.vertices[index].depth(subsystem):
            under.setdefault(parent, []).append(index)
    nodes: dict[int | None, list[_Branch]] = {}
    for place, leaf in leaves:
        edges = (e for e in place.edges if e.label.subsystem == subsystem)
        parents: list[int | None] = [e.source for e in edges if e.source >= 0 and e.target == ~0]
        for parent in parents or ([None] if subsystem == CONTAINMENT else []):
            nodes.setdefault(parent, []).append(leaf)

    def branches(parent: int | None) -> list[_Branch]:
        upper = (_branch(walk.vertices[i], _fold(branches(i))) for i in under.get(parent, ()))
        return [*upper, *nodes.get(parent, ())]

    return branches(None)


def _parent(walk: Walk, index: int, subsystem: str) -> int | None:
    """The vertex under which this one is drawn.

    A subsystem other than containment need not be a tree. There, the first edge counts whose source
    has a shorter path.
    """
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
    # The signature has no count of nodes, or a busy cluster would have no two racks alike.
    signature = vertex.type, detail, frozenset(child.signature for child in children)
    return _Branch(signature, Hostlist([vertex.name]), detail, children)


def _fold(siblings: list[_Branch]) -> list[_Branch]:
    groups: dict[Hashable, list[_Branch]] = {}
    for branch in siblings:
        groups.setdefault(branch.signature, []).append(branch)
    return [
        group[0]._replace(
            names=Hostlist.join(branch.names for branch in group),
            ranks=IdSet.union_of(branch.ranks for branch in group),
            children=_fold([child for branch in group for child in branch.children]),
        )
        for group in groups.values()
    ]


def _lines(branch: _Branch, lead: str, indent: str, width: int) -> Iterator[str]:
    distinct = branch.names.unique().sorted_by(natural_order)
    if branch.noun:
        detail = f"{count_of(len(branch.ranks), branch.noun)} of {branch.detail}"
    else:
        total = f"{len(branch.names)} in all" if len(distinct) < len(branch.names) else ""
        detail = ", ".join(filter(None, (branch.detail, total)))
    tail = inert(f": {detail}") if detail else ""
    names, room = inert(str(distinct)), max(width - len(lead + tail), _MIN_NAME_CHARS)
    if len(names) > room:
        whole, comma, _ = names[: room - 3].rpartition(",")
        names = f"{whole + comma or names[: room - 3]}..."
    yield lead + names + tail
    for place, child in enumerate(branch.children, 1):
        twig, stem = ("└─ ", "   ") if place == len(branch.children) else ("├─ ", "│  ")
        yield from _lines(child, indent + twig, indent + stem, width)


def _memory(size_bytes: int) -> str:
    """Format a size coarsely, so that nodes that are a few MB apart share a line."""
    if size_bytes < 2**30:
        return f"{size_bytes / 2**20:.0f} MiB"
    return f"{round(size_bytes / 2**30, 1 if size_bytes < 10 * 2**30 else 0):.12g} GiB"
