"""Finds the kinds of node in a table.

Nodes of one kind have equal subtrees, which are built once.
"""

from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.graph import subtree
from fluxres.model.graph.elements import NODE_TYPES
from fluxres.model.graph.forest import Forest
from fluxres.model.graph.limits import MAX_PARTS
from fluxres.model.graph.table import VertexTable
from fluxres.model.graph.values import Kind, Pairs, Part
from fluxres.model.shape import Shape


class Contents(NamedTuple):
    """What a node holds. `kind` is an index into the graph's kinds."""

    kind: int
    shape: Shape
    memory: int | None


class KindClassifier:
    def __init__(self, table: VertexTable, forest: Forest) -> None:
        self._table, self._forest = table, forest
        self.found: dict[Kind, Contents] = {}
        self._by_signature: dict[tuple[object, ...], tuple[Contents, list[int]]] = {}
        self._parts: dict[Part, Part] = {}  # Lets kinds share their equal parts.
        self._prefixes: dict[Pairs, Pairs] = {}

    def classify(self, node: int) -> tuple[Contents, Iterator[tuple[int, int]]]:
        """Find what a node holds. Also pair each of the node's rows with its part number."""
        table, forest = self._table, self._forest
        rows, parents = forest.subtree(node)
        if len(parents) > MAX_PARTS:
            table.fail(node, f"it holds more than {MAX_PARTS} vertices, the limit: use fewer")
        prefixes = self._relative_prefixes(rows)
        signature = (
            *map(table.prototype_of.__getitem__, rows[1:]),
            *map(forest.label_of.__getitem__, rows[1:]),
            *parents,
            *prefixes,
        )
        if (known := self._by_signature.get(signature)) is None:
            known = self._by_signature[signature] = self._build(rows, parents, prefixes)
        return known[0], zip(rows, known[1], strict=True)

    def _relative_prefixes(self, rows: list[int]) -> list[Pairs]:
        """The path prefixes of the rows below a node, without the node's own path."""
        table = self._table
        own = {subsystem: f"{path}/" for subsystem, path in table.vertex(rows[0]).paths}
        numbers = list(map(table.prefixes_of.__getitem__, rows[1:]))
        relative = {}
        for number in set(numbers):
            cut = tuple((s, _below(own.get(s, ""), path)) for s, path in table.prefixes[number])
            relative[number] = self._prefixes.setdefault(cut, cut)
        return list(map(relative.__getitem__, numbers))

    def _build(
        self, rows: list[int], parents: list[int], prefixes: list[Pairs]
    ) -> tuple[Contents, list[int]]:
        """Build a subtree with sorted siblings, so that the file's order makes no difference."""
        self._check(rows)
        table = self._table
        children: dict[int, list[tuple[Part, int]]] = {}
        for place, (row, parent, prefix) in enumerate(
            zip(rows[1:], parents, prefixes, strict=True), 1
        ):
            vertex = table.vertex_in(table.prototype_of[row], prefix)
            part = Part(vertex, label=self._forest.edge_into(row).label)
            children.setdefault(parent, []).append((part, place))
        parts: list[Part] = []
        numbers = [0] * len(rows)

        def visit(parent: int) -> None:
            for orphan, place in sorted(children.get(parent, ())):
                part = orphan._replace(parent=numbers[parent])
                parts.append(self._parts.setdefault(part, part))
                numbers[place] = len(parts)
                visit(place)

        visit(0)
        if (kind := tuple(parts)) not in self.found:
            numbered = dict(enumerate(kind, 1))
            shape, memory = subtree.shape_of(numbered), subtree.memory_of(numbered)
            self.found[kind] = Contents(len(self.found), shape, memory)
        return self.found[kind], numbers

    def _check(self, rows: list[int]) -> None:
        table, seen = self._table, set()
        for row in rows[1:]:
            type_, id_, *_ = table.prototypes[table.prototype_of[row]].vertex
            if type_ in NODE_TYPES:
                table.fail(row, f"it is a node inside node {table.name(rows[0])}: move it out")
            if type_ in ("core", "gpu") and (type_, id_) in seen:
                table.fail(row, f"its node has another {type_} with id {id_}: give each its own")
            seen.add((type_, id_))


def _below(top: str, path: str) -> str:
    """Make `path` relative to `top`. A path that lies elsewhere stays whole."""
    rest = path.removeprefix(top)
    return path if rest.startswith("/") else rest
