"""Finds the kinds of node in a table.

Nodes of one kind have equal subtrees, which are built once.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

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
        self._prefixes: list[Pairs] = []  # Relative to a node.
        self._numbers: dict[Pairs, int] = {}  # The place of each in that list.

    def classify(self, node: int, paths: Pairs) -> tuple[Contents, Iterator[tuple[int, int]]]:
        """Find what the node at `paths` holds. Also pair each of its rows with its part number."""
        table, forest = self._table, self._forest
        rows, parents = forest.subtree(node)
        if len(parents) > MAX_PARTS:
            table.fail(node, f"it holds more than {MAX_PARTS} vertices, the limit: use fewer")
        pick = _picker(rows[1:])
        relative = self._relative_prefixes(pick(table.prefixes_of), paths)
        signature = pick(table.prototype_of), pick(forest.label_of), tuple(parents), relative
        if (known := self._by_signature.get(signature)) is None:
            known = self._build(rows, parents, [self._prefixes[n] for n in relative])
            self._by_signature[signature] = known
        return known[0], zip(rows, known[1], strict=True)

    def _relative_prefixes(self, numbers: tuple[int, ...], paths: Pairs) -> tuple[int, ...]:
        """Take a node's own `paths` off some of the table's prefixes. Both go by their numbers."""
        own, relative = {subsystem: f"{path}/" for subsystem, path in paths}, {}
        for number in set(numbers):
            cut = tuple((s, _below(own.get(s, ""), p)) for s, p in self._table.prefixes[number])
            if (found := self._numbers.setdefault(cut, len(self._prefixes))) == len(self._prefixes):
                self._prefixes.append(cut)
            relative[number] = found
        return _picker(numbers)(relative)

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


def _picker(keys: Sequence[int]) -> Callable[[Any], tuple[int, ...]]:
    """Like `itemgetter`, which gives a tuple only for two keys or more."""
    return itemgetter(*keys) if len(keys) > 1 else lambda values: tuple(values[k] for k in keys)


def _below(top: str, path: str) -> str:
    """Make `path` relative to `top`. A path that lies elsewhere stays whole."""
    rest = path.removeprefix(top)
    return path if rest.startswith("/") else rest
