"""Which ranks lie under a rack, a chassis, a PDU, or any other vertex that a person names."""

from collections.abc import Callable

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.graph.values import Graph, Vertex, natural_order
from fluxres.model.graph.walk import Target, Walk
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

_MAX_NAMED_CHARS = 400


def ranks_under(graph: Graph | None, nodes: Nodes, name: str) -> IdSet:
    """`name` is a vertex's name, its path, or the end of its path, such as rack1/chassis0."""
    walk = Walk(graph)
    targets = list(walk.targets(nodes, nodes.ranks))
    wanted = "/".join(step.strip() for step in name.split("/")).rstrip("/")
    for fold in (str, str.casefold):  # The exact spelling wins.
        if found := [i for i, one in enumerate(walk.vertices) if _is_called(one, wanted, fold)]:
            if len(found) > 1:
                paths = ", ".join(walk.vertices[i].paths[0][1] for i in found)
                raise InputError(
                    f"{quote(wanted)} could be any of {brief(paths, _MAX_NAMED_CHARS)}: "
                    "write one of those paths"
                )
            return _fed_by(_with_descendants(graph, found[0]), targets)
        if ranks := [
            t.rank for t in targets if _is_called(t.placement.vertex_for(t.host), wanted, fold)
        ]:
            return IdSet(ranks)
    above: set[int] = set()
    walk.graph.ancestry([end for target in targets for end in target.placement.neighbours], above)
    names = Hostlist(sorted({walk.vertices[i].name for i in above}, key=natural_order))
    raise InputError(
        f"the graph has no {quote(wanted)}: use a host's name or one of "
        f"{brief(names, _MAX_NAMED_CHARS) or '(none)'}"
    )


def _is_called(vertex: Vertex, name: str, fold: Callable[[str], str]) -> bool:
    name = fold(name)
    if name.startswith("/"):
        return any(fold(path) == name for _, path in vertex.paths)
    return fold(vertex.name) == name or any(fold(p).endswith(f"/{name}") for _, p in vertex.paths)


def _with_descendants(graph: Graph | None, top: int) -> set[int]:
    """Edges of all subsystems count, so a PDU that feeds a chassis is over that chassis's nodes."""
    if graph is None:
        return {top}
    import networkx

    levels: networkx.DiGraph[int] = networkx.DiGraph()
    levels.add_node(top)
    levels.add_edges_from((edge.source, edge.target) for edge in graph.edges)
    return {top, *networkx.descendants(levels, top)}


def _fed_by(vertices: set[int], targets: list[Target]) -> IdSet:
    return IdSet(
        target.rank
        for target in targets
        if any(edge.source in vertices for edge in target.placement.edges)
    )
