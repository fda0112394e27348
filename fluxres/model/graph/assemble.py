"""Turns a table of vertices and edges into a resource set and a graph."""

from itertools import count
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import InputError, quote
from fluxres.model.graph import subtree
from fluxres.model.graph.elements import NO_RANK, NODE_TYPES
from fluxres.model.graph.forest import Forest
from fluxres.model.graph.kinds import Contents, KindClassifier
from fluxres.model.graph.rowindex import ABSENT
from fluxres.model.graph.table import VertexTable
from fluxres.model.graph.values import CONTAINMENT, Edge, Graph, Placement, Vertex, natural_order
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS, ONE_NAME
from fluxres.model.idset import MAX_ID, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import check_property
from fluxres.model.shape import Shape

_MAX_MEMORY_BYTES = 2**63 - 1


class _Node(NamedTuple):
    row: int
    vertex: Vertex
    rank: int


def assemble(table: VertexTable) -> tuple[ResourceSet, Graph]:
    forest = Forest(table)
    upper, unranked = _split_at_nodes(table, forest)
    nodes = _rank_nodes(table, unranked)
    kinds = KindClassifier(table, forest)
    linked = {end for link in forest.links for end in link[:2]}
    contents, owners = [], dict[int, tuple[int, int]]()
    for position, node in enumerate(nodes):
        held, parts = kinds.classify(node.row, node.vertex.paths)
        contents.append(held)
        owners[node.row] = position, 0
        if linked:
            owners.update((row, (position, number)) for row, number in parts if row in linked)
    edges = _edges_by_node(table, forest, upper, owners)
    placements = rankmap.group_ranks(
        (Placement.of(node.vertex, held.kind, tuple(sorted(edges.get(position, ())))), position)
        for position, (node, held) in enumerate(zip(nodes, contents, strict=True))
    )
    graph = Graph(
        tuple(map(table.vertex, upper)),
        tuple(sorted(edges.get(None, ()))),
        tuple(kinds.found),
        Hostlist(node.vertex.name for node in nodes),
        tuple(placements.items()),
    )
    return _resource_set(table, nodes, contents), graph


def _split_at_nodes(table: VertexTable, forest: Forest) -> tuple[list[int], list[_Node]]:
    """Find the rows above the nodes, parents first, and the nodes."""
    upper, nodes = list[int](), list[_Node]()

    def visit(parent: int) -> None:
        for vertex, row in sorted((table.vertex(r), r) for r in forest.children.get(parent, ())):
            type_ = vertex.type
            if type_ == "core" or (type_ == "gpu" and parent == ABSENT):
                table.fail(row, f"this {type_} is in no node: add an edge from its node or socket")
            if _is_node(table, forest, row):
                nodes.append(_Node(row, vertex, table.rank_of[row]))
            else:
                upper.append(row)
                visit(row)

    visit(ABSENT)
    return upper, nodes


def _is_node(table: VertexTable, forest: Forest, row: int) -> bool:
    """Whether a row is an execution target.

    A vertex of the type `node` always is. Another is if it has a rank and cores, and no node below
    it. A `storage_node` needs only one of rank and cores.
    """
    type_, ranked = table.type_of(row), table.rank_of[row] != NO_RANK
    if type_ == "node" or not (ranked or type_ in NODE_TYPES):
        return type_ == "node"
    below = set(map(table.type_of, forest.subtree(row)[0][1:]))
    return below.isdisjoint(NODE_TYPES) and ("core" in below or (ranked and type_ in NODE_TYPES))


def _rank_nodes(table: VertexTable, nodes: list[_Node]) -> list[_Node]:
    """Sort the nodes by name, and give each a rank.

    A node that has no rank gets the next one after the highest rank in the file.
    """
    if len(nodes) > MAX_HOSTS:
        raise InputError(f"the graph is past the limit of {MAX_HOSTS} nodes: describe fewer")
    nodes.sort(key=lambda node: (natural_order(node.vertex.name), node.rank == NO_RANK, node.rank))
    unused = count(max((node.rank for node in nodes), default=NO_RANK) + 1)
    nodes = [node._replace(rank=next(unused)) if node.rank == NO_RANK else node for node in nodes]
    holders: dict[int, int] = {}
    for row, vertex, rank in nodes:
        if (first := holders.setdefault(rank, row)) != row:
            table.fail(row, f"{table.name(first)} has rank {rank} too: give each node its own")
        if rank > MAX_ID:
            table.fail(row, f"no rank is left for it below {MAX_ID + 1}: give it one")
        if not vertex.depth(CONTAINMENT):
            table.fail(row, "this node has no containment path: add one under metadata.paths")
        if not _is_host_name(vertex.name):
            problem = "is no host name: use printable ASCII without spaces, commas or brackets"
            table.fail(row, f"{quote(vertex.name)} {problem}")
    return nodes


def _is_host_name(name: str) -> bool:
    if ONE_NAME.fullmatch(name):
        return True
    try:
        return "[" not in name and list(Hostlist.parse(name)) == [name]
    except InputError:
        return False


def _edges_by_node(
    table: VertexTable, forest: Forest, upper: list[int], owners: dict[int, tuple[int, int]]
) -> dict[int | None, list[Edge]]:
    """Collect the edges that are not part of a node's subtree.

    The key is the position of the node that an edge touches, or None if it touches no node.
    `owners` gives the node's position and the part's number for each row within a node.
    """
    ends: dict[int, tuple[int | None, int]] = {row: (None, i) for i, row in enumerate(upper)}
    tops = [*upper, *(row for row, (_, number) in owners.items() if not number)]
    ends.update((row, (position, ~number)) for row, (position, number) in owners.items())
    hanging = (forest.edge_into(row) for row in tops if forest.parent_of[row] != ABSENT)
    edges: dict[int | None, list[Edge]] = {}
    for edge in (*hanging, *forest.links):
        (one, source), (other, target) = ends[edge.source], ends[edge.target]
        if one != other and None not in (one, other):
            problem = "it joins two nodes directly: link both to a vertex such as a switch"
            table.fail_edge(edge.source, edge.target, problem)
        edges.setdefault(other if one is None else one, []).append(Edge(source, target, edge.label))
    return edges


def _resource_set(table: VertexTable, nodes: list[_Node], contents: list[Contents]) -> ResourceSet:
    shapes, memory, properties = [], [], []
    for node, held in zip(nodes, contents, strict=True):
        shape, size = _exact_contents(table, node.row, held)
        shapes.append((shape, node.rank))
        if size is not None:
            memory.append((size, node.rank))
        properties += [(name, node.rank) for name in _property_names(table, node)]
    by_rank = sorted(nodes, key=lambda node: node.rank)
    return ResourceSet(
        Nodes(IdSet(n.rank for n in nodes), Hostlist(n.vertex.name for n in by_rank)),
        rankmap.group_ranks(shapes),
        rankmap.group_ranks(memory),
        rankmap.group_ranks(properties),
    )


def _exact_contents(table: VertexTable, row: int, held: Contents) -> tuple[Shape, int | None]:
    """A node's shape and memory.

    Vertices round the memory and can lose layout, so our writer notes the exact values on the node.
    A note counts only while the vertices still agree with it, since people edit the file.
    """
    _, shape, memory = table.prototypes[table.prototype_of[row]]
    if memory is None or subtree.bytes_in(subtree.round_memory(memory)) != held.memory:
        memory = held.memory
    if memory and memory > _MAX_MEMORY_BYTES:
        table.fail(row, f"its memory is past {_MAX_MEMORY_BYTES} bytes: correct the size or unit")
    return shape if shape and shape[:2] == held.shape[:2] else held.shape, memory


def _property_names(table: VertexTable, node: _Node) -> list[str]:
    names = [f"{key}={value}" if value else key for key, value in node.vertex.properties]
    try:
        for name in names:
            check_property(name)
    except InputError as error:
        table.fail(node.row, error)
    return names
