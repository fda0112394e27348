"""Finds the distinct subtrees among the nodes of a table, so that each is built once."""

from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.graph import inside
from fluxres.model.graph.elements import NODE_TYPES
from fluxres.model.graph.forest import Forest
from fluxres.model.graph.limits import MAX_PARTS
from fluxres.model.graph.table import Table
from fluxres.model.graph.values import Kind, Pairs, Part
from fluxres.model.shape import Shape


class Contents(NamedTuple):
    kind: int
    shape: Shape
    memory: int | None


class Kinds:
    def __init__(self, table: Table, forest: Forest) -> None:
        self._table, self._forest = table, forest
        self.found: dict[Kind, Contents] = {}
        self._by_look: dict[tuple[object, ...], tuple[Contents, list[int]]] = {}
        self._parts: dict[Part, Part] = {}  # Kinds that differ in one part share the others.
        self._folders: dict[Pairs, Pairs] = {}

    def classify(self, node: int) -> tuple[Contents, Iterator[tuple[int, int]]]:
        """What is in a node; and each of its rows, its own too, with that row's part number."""
        table, forest = self._table, self._forest
        rows, parents = forest.subtree(node)
        if len(parents) > MAX_PARTS:
            table.fail(node, f"it holds more than {MAX_PARTS} vertices, the limit: use fewer")
        folders = self._relative_folders(rows)
        look = (
            *map(table.form_of.__getitem__, rows[1:]),
            *map(forest.label_of.__getitem__, rows[1:]),
            *parents,
            *folders,
        )
        if (known := self._by_look.get(look)) is None:
            known = self._by_look[look] = self._build(rows, parents, folders)
        return known[0], zip(rows, known[1], strict=True)

    def _relative_folders(self, rows: list[int]) -> list[Pairs]:
        table = self._table
        own = {subsystem: f"{path}/" for subsystem, path in table.vertex(rows[0]).paths}
        numbers = list(map(table.folder_of.__getitem__, rows[1:]))
        relative = {}
        for number in set(numbers):
            cut = tuple((s, _below(own.get(s, ""), path)) for s, path in table.folders[number])
            relative[number] = self._folders.setdefault(cut, cut)
        return list(map(relative.__getitem__, numbers))

    def _build(
        self, rows: list[int], parents: list[int], folders: list[Pairs]
    ) -> tuple[Contents, list[int]]:
        self._check(rows)
        table = self._table
        children: dict[int, list[tuple[Part, int]]] = {}
        for place, (row, parent, folder) in enumerate(
            zip(rows[1:], parents, folders, strict=True), 1
        ):
            vertex = table.vertex_in(table.form_of[row], folder)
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
            shape, memory = inside.shape_of(numbered), inside.memory_of(numbered)
            self.found[kind] = Contents(len(self.found), shape, memory)
        return self.found[kind], numbers

    def _check(self, rows: list[int]) -> None:
        table, seen = self._table, set()
        for row in rows[1:]:
            type_, id_, *_ = table.forms[table.form_of[row]].vertex
            if type_ in NODE_TYPES:
                table.fail(row, f"it is a node inside node {table.name(rows[0])}: move it out")
            if type_ in ("core", "gpu") and (type_, id_) in seen:
                table.fail(row, f"its node has another {type_} with id {id_}: give each its own")
            seen.add((type_, id_))


def _below(top: str, path: str) -> str:
    """`path` relative to `top`, or all of it if it lies elsewhere."""
    rest = path.removeprefix(top)
    return path if rest.startswith("/") else rest
