"""Finds each rank's node in a graph, and decides which other vertices go with those nodes."""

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
    """One node, or one vertex that leads to no node, for which `target` is None.

    `needs` has the vertices above the nodes that must be written with it.
    """

    target: Target | None
    needs: list[int]


class Walk:
    """Visits the part of a graph that belongs to some ranks.

    A host that the graph lacks is put under the graph's root. A graph without a root is given one.
    """

    def __init__(self, graph: Graph | None) -> None:
        self.graph = graph or Graph((_CLUSTER,))
        roots = (i for i, one in enumerate(self.graph.vertices) if one.depth(CONTAINMENT) == 1)
        root = next(roots, len(self.graph.vertices))
        self._always = [root] if root < len(self.graph.vertices) else []
        self.vertices = self.graph.vertices if self._always else (*self.graph.vertices, _CLUSTER)
        prefix = dict(self.vertices[root].paths)[CONTAINMENT]
        node = Vertex("node", 0, "", "node", ((CONTAINMENT, f"{prefix}/"),))
        self.under_root = Placement(node, None, (Edge(root, ~0),))

    def targets(self, nodes: Nodes, ranks: IdSet) -> Iterator[Target]:
        if not ranks:
            return
        # With repeated names, a rank's identity depends on the other ranks.
        if not nodes.hosts.has_repeats:
            nodes = nodes.select(ranks)
        placement_of = self.graph.placement_of
        for rank, identity in nodes.identities():
            if rank in ranks:
                yield Target(rank, identity[0], placement_of.get(identity, self.under_root))

    def steps(self, nodes: Nodes, ranks: IdSet) -> Iterator[Step]:
        """Visit each node, and each nodeless vertex under its ancestors, once.

        So a chassis brings its SSDs along, and a rack is left out if none of its nodes is wanted.
        """
        seen: set[int] = set()
        yield from self._nodeless(
            [*self._always, *self.graph.nodeless_children.get(None, ())], seen
        )
        last, needs = None, list[int]()
        for target in self.targets(nodes, ranks):
            if target.placement is last:  # Its ancestors have been visited.
                yield Step(target, needs)
                continue
            last, needs = target.placement, target.placement.neighbours
            yield Step(target, needs)
            yield from self._nodeless(self._nodeless_below(needs, seen), seen)

    def _nodeless(self, pending: list[int], seen: set[int]) -> Iterator[Step]:
        for index in pending:
            yield Step(None, [index])
            pending += self._nodeless_below([index], seen)

    def _nodeless_below(self, needs: list[int], seen: set[int]) -> list[int]:
        children = self.graph.nodeless_children
        return [
            child for new in self.graph.ancestry(needs, seen) for child in children.get(new, ())
        ]
