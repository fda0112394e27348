"""Joins ranks to a graph by identity, and decides which of its vertices go with them."""

from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.graph.values import CONTAINMENT, Edge, Graph, Placement, Vertex
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

_CLUSTER = Vertex("cluster", 0, "cluster0", "cluster", ((CONTAINMENT, "/cluster0"),))


class Target(NamedTuple):
    rank: int
    host: str
    placement: Placement


class Step(NamedTuple):
    """A node, or a vertex that leads to none; and the upper vertices that it needs beside it."""

    target: Target | None
    needs: list[int]


class Walk:
    """Hosts that the graph lacks hang under its root. If it has none, one is made for them."""

    def __init__(self, graph: Graph | None) -> None:
        self.graph = graph or Graph((_CLUSTER,))
        roots = (i for i, one in enumerate(self.graph.vertices) if one.depth(CONTAINMENT) == 1)
        root = next(roots, len(self.graph.vertices))
        self._always = [root] if root < len(self.graph.vertices) else []
        self.vertices = self.graph.vertices if self._always else (*self.graph.vertices, _CLUSTER)
        folder = dict(self.vertices[root].paths)[CONTAINMENT]
        node = Vertex("node", 0, "", "node", ((CONTAINMENT, f"{folder}/"),))
        self.under_root = Placement(node, None, (Edge(root, ~0),))

    def targets(self, nodes: Nodes, ranks: IdSet) -> Iterator[Target]:
        if not ranks:
            return
        if not nodes.hosts.has_repeats:  # Else the other ranks decide ordinals.
            nodes = nodes.select(ranks)
        placement_of = self.graph.placement_of
        for rank, identity in nodes.identities():
            if rank in ranks:
                yield Target(rank, identity[0], placement_of.get(identity, self.under_root))

    def steps(self, nodes: Nodes, ranks: IdSet) -> Iterator[Step]:
        """Each node, and once each the nodeless vertices that hang from its ancestors.

        So a chassis brings its SSDs, and a rack none of whose nodes is wanted stays out.
        """
        seen: set[int] = set()
        yield from self._nodeless(
            [*self._always, *self.graph.nodeless_children.get(None, ())], seen
        )
        for target in self.targets(nodes, ranks):
            needs = target.placement.neighbours
            yield Step(target, needs)
            yield from self._nodeless(self._brought_by(needs, seen), seen)

    def _nodeless(self, pending: list[int], seen: set[int]) -> Iterator[Step]:
        for index in pending:
            yield Step(None, [index])
            pending += self._brought_by([index], seen)

    def _brought_by(self, needs: list[int], seen: set[int]) -> list[int]:
        children = self.graph.nodeless_children
        return [
            child for new in self.graph.ancestry(needs, seen) for child in children.get(new, ())
        ]
