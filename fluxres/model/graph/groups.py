"""Named groups of nodes, such as racks and power feeds: from groups to a graph, and back."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import InputError, brief
from fluxres.model.graph.values import (
    CONTAINMENT,
    Edge,
    Graph,
    Label,
    Placement,
    Vertex,
    natural_order,
    number_in,
)
from fluxres.model.graph.walk import Walk
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

# Of two groups that have the same nodes, the one whose type comes first holds the other.
TYPES = ("room", "row", "rack", "switch", "chassis", "power")

_MAX_DEPTH = 16
_ROOT = "/cluster0"
_BESIDE = {"power": Label("power", "supplies_to"), "switch": Label("network", "connects_to")}


class Group(NamedTuple):
    type: str
    name: str
    ranks: IdSet


def groups_in(graph: Graph | None, nodes: Nodes) -> list[Group]:
    """Each vertex above some of the nodes. One whose name another has too is named by its path."""
    walk, placed = Walk(graph), dict[Placement, list[int]]()
    for target in walk.targets(nodes, nodes.ranks):
        placed.setdefault(target.placement, []).append(target.rank)
    below = rankmap.group(
        (index, IdSet(ranks))
        for placement, ranks in placed.items()
        for index in walk.graph.ancestry(
            [e.source for e in placement.edges if e.source >= 0], set()
        )
    )
    vertices = {index: walk.vertices[index] for index in below}
    uses = Counter(vertex.name for vertex in vertices.values())
    groups = [
        Group(vertex.type, vertex.name if uses[vertex.name] == 1 else vertex.paths[0][1], below[i])
        for i, vertex in vertices.items()
    ]
    return sorted(groups, key=lambda group: natural_order(group.name))


def graph_of(groups: Sequence[Group], nodes: Nodes) -> Graph:
    """Groups nest by the nodes that they share. `nodes` are numbered from 0.

    Power feeds stand beside that tree, and so does a switch that does not fit into it.
    """
    nested, beside = _nesting(groups, nodes)
    subsystems = sorted({CONTAINMENT, *(_BESIDE[group.type].subsystem for group in beside)})
    vertices = [Vertex("cluster", 0, _ROOT[1:], "cluster", tuple((s, _ROOT) for s in subsystems))]
    edges, innermost = list[Edge](), [0] * len(nodes.ranks)
    more: dict[int, list[Edge]] = {}  # By rank: the edges to it from beside the tree.

    def add(group: Group, parent: int, label: Label) -> int:
        path = f"{dict(vertices[parent].paths)[label.subsystem]}/{group.name}"
        basename = group.name.rstrip("0123456789") or group.type
        paths = ((label.subsystem, path),)
        vertices.append(Vertex(group.type, number_in(group.name), group.name, basename, paths))
        edges.append(Edge(parent, len(vertices) - 1, label))
        return len(vertices) - 1

    for group in nested:
        index = add(group, innermost[group.ranks.first], Label())
        for rank in group.ranks:
            innermost[rank] = index
    for group in beside:
        edge = Edge(add(group, 0, _BESIDE[group.type]), ~0, _BESIDE[group.type])
        for rank in group.ranks:
            more.setdefault(rank, []).append(edge)
    ranks_with: dict[tuple[Edge, ...], list[int]] = {}
    for rank, parent in enumerate(innermost):
        ranks_with.setdefault((Edge(parent, ~0), *more.get(rank, ())), []).append(rank)
    placements = []
    for into, ranks in ranks_with.items():
        above = {e.label.subsystem: dict(vertices[e.source].paths) for e in reversed(into)}
        paths = tuple((subsystem, f"{above[subsystem][subsystem]}/") for subsystem in sorted(above))
        placements.append(
            (Placement(Vertex("node", 0, "", "node", paths), None, into), IdSet(ranks))
        )
    return Graph(tuple(vertices), tuple(edges), (), nodes.hosts, tuple(placements))


def _nesting(groups: Sequence[Group], nodes: Nodes) -> tuple[list[Group], list[Group]]:
    """The groups of the tree, outermost first, and the others."""
    nested, beside = list[Group](), [group for group in groups if group.type == "power"]
    holders: dict[int, list[int]] = {}  # By rank: the places in `nested` of its groups.
    # Switches go last, so that they give way to racks, and leaf switches before the others.
    for group in sorted(groups, key=lambda group: (group.type == "switch", len(group.ranks))):
        if group.type == "power":
            continue
        met = sorted({place for rank in group.ranks for place in holders.get(rank, ())})
        clash = next((nested[place] for place in met if not _nest(group, nested[place])), None)
        if clash and group.type != "switch":
            shared = brief(nodes.hosts_of(group.ranks & clash.ranks).unique(), 200)
            raise InputError(
                f"{shared} would lie in both {clash.type} {clash.name} and {group.type} "
                f"{group.name}: take it out of one of them"
            )
        if clash or any(len(holders.get(rank, ())) >= _MAX_DEPTH for rank in group.ranks):
            beside.append(group)
            continue
        for rank in group.ranks:
            holders.setdefault(rank, []).append(len(nested))
        nested.append(group)
    return sorted(nested, key=lambda group: (-len(group.ranks), TYPES.index(group.type))), beside


def _nest(one: Group, other: Group) -> bool:
    """Whether one of two groups that share nodes may hold the other."""
    if one.type == other.type and (one.type != "switch" or one.ranks == other.ranks):
        return False
    return one.ranks <= other.ranks or other.ranks <= one.ranks
