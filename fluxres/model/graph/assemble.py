"""Folds a table of vertices and edges into a resource set and a graph."""

from collections.abc import Hashable, Iterable
from itertools import count
from typing import NamedTuple, TypeVar

from fluxres.model import rankmap
from fluxres.model.errors import InputError, quote
from fluxres.model.graph import inside
from fluxres.model.graph.elements import NO_RANK, NODE_TYPES
from fluxres.model.graph.forest import Forest
from fluxres.model.graph.kinds import Contents, Kinds
from fluxres.model.graph.table import ABSENT, Table
from fluxres.model.graph.values import CONTAINMENT, Edge, Graph, Placement, Vertex, natural_order
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import MAX_ID, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import check_property
from fluxres.model.shape import Shape

K = TypeVar("K", bound=Hashable)

_MAX_MEMORY_BYTES = 2**63 - 1


class _Node(NamedTuple):
    row: int
    vertex: Vertex
    rank: int


def assemble(table: Table) -> tuple[ResourceSet, Graph]:
    forest = Forest(table)
    upper, node_rows = _split_levels(table, forest)
    nodes = _rank_nodes(table, node_rows)
    kinds = Kinds(table, forest)
    linked = {end for link in forest.links for end in link[:2]}
    contents, owners = [], dict[int, tuple[int, int]]()
    for position, node in enumerate(nodes):
        held, parts = kinds.classify(node.row)
        contents.append(held)
        owners[node.row] = position, 0
        if linked:
            owners.update((row, (position, number)) for row, number in parts if row in linked)
    edges = _sort_edges(table, forest, upper, owners)
    placements = _group(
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


def _split_levels(table: Table, forest: Forest) -> tuple[list[int], list[int]]:
    """The rows above the nodes, parents first, and the rows of the nodes."""
    upper, nodes = list[int](), list[int]()

    def visit(parent: int) -> None:
        for row in sorted(forest.children.get(parent, ()), key=table.vertex):
            type_ = table.type_of(row)
            if type_ == "core" or (type_ == "gpu" and parent == ABSENT):
                table.fail(row, f"this {type_} is in no node: add an edge from its node or socket")
            if _is_node(table, forest, row):
                nodes.append(row)
            else:
                upper.append(row)
                visit(row)

    visit(ABSENT)
    return upper, nodes


def _is_node(table: Table, forest: Forest, row: int) -> bool:
    """An execution target: a node, or whatever else has a rank and cores of its own."""
    type_, ranked = table.type_of(row), table.rank_of[row] != NO_RANK
    if type_ == "node" or not (ranked or type_ in NODE_TYPES):
        return type_ == "node"
    below = set(map(table.type_of, forest.subtree(row)[0][1:]))
    return below.isdisjoint(NODE_TYPES) and ("core" in below or (ranked and type_ in NODE_TYPES))


def _rank_nodes(table: Table, rows: list[int]) -> list[_Node]:
    """The nodes in order of name. Those without a rank take the next after the highest given."""
    if len(rows) > MAX_HOSTS:
        raise InputError(f"the graph is past the limit of {MAX_HOSTS} nodes: describe fewer")
    nodes = [_Node(row, table.vertex(row), table.rank_of[row]) for row in rows]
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
    try:
        return "[" not in name and list(Hostlist.parse(name)) == [name]
    except InputError:
        return False


def _sort_edges(
    table: Table, forest: Forest, upper: list[int], owners: dict[int, tuple[int, int]]
) -> dict[int | None, list[Edge]]:
    """The edges that no kind holds, by the position of the node that they touch, if any."""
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


def _resource_set(table: Table, nodes: list[_Node], contents: list[Contents]) -> ResourceSet:
    shapes, memory, properties = [], [], []
    for node, held in zip(nodes, contents, strict=True):
        shape, size = _refine(table, node.row, held)
        shapes.append((shape, node.rank))
        if size is not None:
            memory.append((size, node.rank))
        properties += [(name, node.rank) for name in _property_names(table, node)]
    by_rank = sorted(nodes, key=lambda node: node.rank)
    return ResourceSet(
        Nodes(IdSet(n.rank for n in nodes), Hostlist(n.vertex.name for n in by_rank)),
        _group(shapes),
        _group(memory),
        _group(properties),
    )


def _refine(table: Table, row: int, held: Contents) -> tuple[Shape, int | None]:
    """Add what our writer noted on a node, as far as its vertices still agree with the note."""
    _, shape, memory = table.forms[table.form_of[row]]
    if memory is None or inside.bytes_in(inside.round_memory(memory)) != held.memory:
        memory = held.memory
    if memory and memory > _MAX_MEMORY_BYTES:
        table.fail(row, f"its memory is past {_MAX_MEMORY_BYTES} bytes: correct the size or unit")
    return shape if shape and shape[:2] == held.shape[:2] else held.shape, memory


def _property_names(table: Table, node: _Node) -> list[str]:
    names = [f"{key}={value}" if value else key for key, value in node.vertex.properties]
    try:
        for name in names:
            check_property(name)
    except InputError as error:
        table.fail(node.row, error)
    return names


def _group(pairs: Iterable[tuple[K, int]]) -> dict[K, IdSet]:
    ids: dict[K, list[int]] = {}
    for value, id_ in pairs:
        ids.setdefault(value, []).append(id_)
    return rankmap.group((value, IdSet(held)) for value, held in ids.items())
