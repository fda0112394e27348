"""Finds the ranks under a rack, a chassis, a PDU, or any other vertex that a person names."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.graph.values import Graph, Vertex, natural_order
from fluxres.model.graph.walk import Target, Walk
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

_MAX_NAMED_CHARS = 400


def ranks_under(graph: Graph | None, nodes: Nodes, name: str) -> IdSet:
    """`name` is a vertex's name, its path, or the end of its path, such as rack1/chassis0.

    If no vertex has that name, it may be a list of names in host list form: rack[0-1],pdu7.
    """
    finder = _Finder(graph, nodes)
    is_list = any(mark in name for mark in ",[") and not finder.find(name)
    vertices, ranks = set[int](), list[int]()
    for one in Hostlist.parse(name).unique() if is_list else [name]:
        if not (found := finder.find(one)):
            raise finder.not_found(one)
        vertices.update(found.vertices)
        ranks += found.ranks
    return IdSet(ranks) | _ranks_below(_with_descendants(graph, vertices), finder.targets)


class _Found(NamedTuple):
    vertices: Sequence[int] = ()
    ranks: Sequence[int] = ()


class _Finder:
    def __init__(self, graph: Graph | None, nodes: Nodes) -> None:
        self._walk = Walk(graph)
        self.targets = list(self._walk.targets(nodes, nodes.ranks))
        self._vertices = cache(lambda fold: _by_name(enumerate(self._walk.vertices), fold))
        self._ranks = cache(
            lambda fold: _by_name(
                ((t.rank, t.placement.vertex_for(t.host)) for t in self.targets), fold
            )
        )

    def find(self, name: str) -> _Found | None:
        wanted = _normalise(name)
        for fold in (str, str.casefold):  # The exact spelling wins.
            if found := self._vertices(fold).get(fold(wanted)):
                if len(found) > 1:
                    paths = ", ".join(self._walk.vertices[i].paths[0][1] for i in found)
                    raise InputError(
                        f"{quote(wanted)} could be any of {brief(paths, _MAX_NAMED_CHARS)}: "
                        "write one of those paths"
                    )
                return _Found(vertices=found)
            if ranks := self._ranks(fold).get(fold(wanted)):
                return _Found(ranks=ranks)
        return None

    def not_found(self, name: str) -> InputError:
        ends = [end for target in self.targets for end in target.placement.neighbours]
        self._walk.graph.ancestry(ends, above := set[int]())
        names = Hostlist(sorted({self._walk.vertices[i].name for i in above}, key=natural_order))
        return InputError(
            f"the graph has no {quote(_normalise(name))}: use a host's name or one of "
            f"{brief(names, _MAX_NAMED_CHARS) or '(none)'}"
        )


def _normalise(name: str) -> str:
    return "/".join(step.strip() for step in name.split("/")).rstrip("/")


def _by_name(
    vertices: Iterable[tuple[int, Vertex]], fold: Callable[[str], str]
) -> dict[str, list[int]]:
    """Index vertices by their name, by each path, and by each end of a path."""
    index: dict[str, list[int]] = {}
    for key, vertex in vertices:
        paths = [path for _, path in vertex.paths]
        ends = (path[slash.end() :] for path in paths for slash in re.finditer("/", path))
        for name in set(map(fold, (vertex.name, *paths, *ends))):
            index.setdefault(name, []).append(key)
    return index


def _with_descendants(graph: Graph | None, tops: set[int]) -> set[int]:
    """Add all that lies below `tops`, in any subsystem.

    So a PDU that feeds a chassis is over that chassis's nodes.
    """
    if graph is None or not tops:
        return tops
    import networkx

    levels: networkx.DiGraph[int] = networkx.DiGraph()
    levels.add_nodes_from(tops)
    levels.add_edges_from((edge.source, edge.target) for edge in graph.edges)
    return set().union(*networkx.bfs_layers(levels, list(tops)))


def _ranks_below(vertices: set[int], targets: list[Target]) -> IdSet:
    return IdSet(
        target.rank
        for target in targets
        if any(edge.source in vertices for edge in target.placement.edges)
    )
