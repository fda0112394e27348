"""Checks a table's edges, and sorts them into trees and the links between those trees."""

from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NoReturn

from fluxres.model.graph.limits import MAX_DEPTH
from fluxres.model.graph.rowindex import ABSENT
from fluxres.model.graph.table import Ends, VertexTable
from fluxres.model.graph.values import CONTAINMENT, Edge, Label
from fluxres.model.idset import IdSet


class Forest:
    """Gives each row of a table at most one parent.

    A row's parent is the vertex that contains it. Some vertices are outside containment, such as a
    node's share of power. If just one edge leads down to such a vertex, the edge's source is its
    parent. Every other edge is kept in `links`.
    """

    def __init__(self, table: VertexTable) -> None:
        self._table = table
        self.labels = list(table.edges)
        self.parent_of = array("i", [ABSENT]) * len(table)
        self.label_of = array("i", [ABSENT]) * len(table)  # The label of the edge from the parent.
        self.children: dict[int, array[int]] = {}  # The roots are under ABSENT.
        self.links: list[Edge] = []
        self._check_ends()
        self._attach_contained()
        self._attach_others()
        self._list_children()
        self._check_trees()

    def edge_into(self, row: int) -> Edge:
        return Edge(self.parent_of[row], row, self.labels[self.label_of[row]])

    def subtree(self, row: int) -> tuple[list[int], list[int]]:
        """List a row and all rows below it, parents first.

        The second list has the position of each row's parent in the first. The top row has no entry
        there.
        """
        rows, parents = [row], list[int]()
        for place, member in enumerate(rows):
            if children := self.children.get(member):
                rows += children
                parents += [place] * len(children)
        return rows, parents

    def _check_ends(self) -> None:
        table = self._table
        if ABSENT not in table.prototype_of:
            return
        missing = table.prototype_of.index(ABSENT)
        for ends in table.edges.values():
            for source, target in zip(*ends, strict=True):
                if missing in (source, target):
                    problem = f"there is no vertex {table.name(missing)}: add it or drop the edge"
                    table.fail_edge(source, target, problem)

    def _attach_contained(self) -> None:
        parent_of, label_of, second_parent = self.parent_of, self.label_of, None
        for number, (label, ends) in enumerate(self._table.edges.items()):
            if label.subsystem == CONTAINMENT:
                for source, target in self._containing(ends):
                    if parent_of[target] == ABSENT:
                        parent_of[target], label_of[target] = source, number
                    elif parent_of[target] != source:
                        second_parent = second_parent or (source, target)
        if second_parent:
            self._fail_second_parent(*second_parent)

    def _containing(self, ends: Ends) -> Iterator[tuple[int, int]]:
        """The edges from parent to child.

        Some versions of Fluxion write every edge both ways, and mark neither. The depth of the
        paths then tells which end is the parent.
        """
        sources, targets = ends
        if sum(sources) == sum(targets):
            pairs = set(zip(sources, targets, strict=True))
            if all((target, source) in pairs for source, target in pairs):
                return self._without_reverse_edges(pairs, CONTAINMENT)
        return zip(sources, targets, strict=True)

    def _without_reverse_edges(
        self, pairs: set[tuple[int, int]], subsystem: str
    ) -> Iterator[tuple[int, int]]:
        depth = self._table.depth
        for source, target in sorted(pairs):
            is_two_way = (target, source) in pairs
            if not is_two_way or depth(source, subsystem) <= depth(target, subsystem):
                yield source, target

    def _attach_others(self) -> None:
        subsystems: dict[str, dict[tuple[int, int], Label]] = {}
        for label, ends in sorted(self._table.edges.items()):
            if label.subsystem != CONTAINMENT:
                labelled = dict.fromkeys(zip(*ends, strict=True), label)
                subsystems.setdefault(label.subsystem, {}).update(labelled)
        edges = [
            Edge(*pair, labelled[pair])
            for subsystem, labelled in subsystems.items()
            for pair in self._without_reverse_edges(set(labelled), subsystem)
        ]
        in_degree = Counter(edge.target for edge in edges)
        numbers = {label: number for number, label in enumerate(self.labels)}
        depth = self._table.depth
        for edge in edges:
            source, target, label = edge
            contained = self.parent_of[target] != ABSENT or depth(target, CONTAINMENT)
            downward = depth(source, label.subsystem) < depth(target, label.subsystem)
            if in_degree[target] == 1 and downward and not contained:
                self.parent_of[target], self.label_of[target] = source, numbers[label]
            else:
                self.links.append(edge)

    def _list_children(self) -> None:
        start = 0
        for parent, siblings in groupby(self.parent_of):
            stop = start + len(list(siblings))
            self.children.setdefault(parent, array("i")).extend(range(start, stop))
            start = stop

    def _check_trees(self) -> None:
        reached, level = array("i"), self.children.get(ABSENT, array("i"))
        for _ in range(MAX_DEPTH):
            reached += level
            above, level = level, array("i")
            for row in filter(self.children.__contains__, above):
                level += self.children[row]
        if level:
            self._table.fail(level[0], f"it is past the limit of {MAX_DEPTH} levels: use fewer")
        if len(reached) < len(self._table):  # A row that no root reaches is in or below a cycle.
            stray = (IdSet.below(len(self._table)) - IdSet(iter(reached))).first
            cycle = self._ancestors(list(self._ancestors(stray))[-1])
            top = min(cycle, key=lambda row: self._table.depth(row, CONTAINMENT))
            self._fail_cycle(self.parent_of[top], top)

    def _ancestors(self, row: int) -> dict[int, None]:
        """A row and its ancestors, upward, until they end or repeat. The dict is an ordered set."""
        lineage: dict[int, None] = {}
        while row != ABSENT and row not in lineage:
            lineage[row] = None
            row = self.parent_of[row]
        return lineage

    def _fail_second_parent(self, source: int, target: int) -> NoReturn:
        first = self.parent_of[target]
        for parent in (source, first):
            if target in self._ancestors(parent):
                self._fail_cycle(parent, target)
        problem = f"{self._table.name(first)} contains that vertex already: keep one parent"
        self._table.fail_edge(source, target, problem)

    def _fail_cycle(self, source: int, target: int) -> NoReturn:
        self._table.fail_edge(source, target, "it closes a cycle in containment: drop the edge")
