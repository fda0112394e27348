"""Holds a JGF graph while it is read, in flat arrays that take some 50 bytes a vertex.

Vertices and edges may come in any order. Large graphs repeat themselves, so an element is checked
in full only if none like it came before.
"""

from array import array
from collections.abc import Iterable
from typing import Any, NoReturn

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, located, quote
from fluxres.model.graph import elements
from fluxres.model.graph.elements import NO_RANK, Prototype
from fluxres.model.graph.limits import MAX_EDGES, MAX_STRING_CHARS, MAX_VERTICES
from fluxres.model.graph.values import CONTAINMENT, Label, Pairs, Vertex
from fluxres.model.idset import MAX_ID

ABSENT = -1
TOO_MANY_VERTICES = f"the graph is past the limit of {MAX_VERTICES} vertices: describe fewer nodes"

Ends = tuple["array[int]", "array[int]"]  # Sources and targets.

_SLOTS = {digit: int(digit) for digit in "0123456789"}
_EMPTY_PAGE = array("i", [ABSENT] * len(_SLOTS))
_NEEDS_FULL_CHECK = (AttributeError, KeyError, RecursionError, TypeError)


class VertexTable:
    """Each vertex is a row.

    Rows are numbered as their ids are first seen, in a vertex or an edge. A row has a rank, a
    prototype and path prefixes. Many rows share the last two, so the row holds only their indexes.
    """

    def __init__(self) -> None:
        self.prototypes: list[Prototype] = []
        self.prefixes: list[Pairs] = []  # Paths without their last step, by subsystem.
        self.prototype_of, self.prefixes_of, self.rank_of = array("i"), array("i"), array("i")
        self.edges: dict[Label, Ends] = {}
        self._known_prototypes: dict[tuple[object, ...], int] = {}
        self._known_prefixes: dict[Pairs, int] = {}
        self._known_ends: dict[str, list[Ends]] = {}
        # Ids that differ only in their last digit share a page: a dict entry for each would take
        # four times the memory.
        self._pages: dict[str, array[int]] = {}
        self._unpaged: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.prototype_of)

    def add_vertices(self, items: Iterable[Any]) -> None:
        for position, item in enumerate(items):
            try:
                row = self._row(item["id"])
                prototype, prefix, rank = self._look_up(item["metadata"])
            except _NEEDS_FULL_CHECK:
                row, prototype, prefix, rank = self._check_and_add(
                    Field(item, f"graph.nodes[{position}]")
                )
            if self.prototype_of[row] != ABSENT:
                self.fail(row, "an earlier vertex has the same id: give each vertex its own")
            self.prototype_of[row], self.prefixes_of[row], self.rank_of[row] = (
                prototype,
                prefix,
                rank,
            )

    def add_edges(self, items: Iterable[Any]) -> None:
        last_metadata = last_source = object()
        for position, item in enumerate(items):
            try:
                if item["source"] != last_source:
                    source, last_source = self._row(item["source"]), item["source"]
                target = self._row(item["target"])
            except _NEEDS_FULL_CHECK:
                edge = Field(item, f"graph.edges[{position}]")
                source, target = (self._row_of(edge.get(end)) for end in ("source", "target"))
                last_source = object()
            if (metadata := item.get("metadata")) != last_metadata:
                ends, last_metadata = self._ends_for(item, position), metadata
            for sources, targets in ends:
                sources.append(source)
                targets.append(target)
            if position >= MAX_EDGES:
                raise InputError(f"the graph is past the limit of {MAX_EDGES} edges: use fewer")

    def type_of(self, row: int) -> str:
        return self.prototypes[self.prototype_of[row]].vertex.type

    def vertex(self, row: int) -> Vertex:
        return self.vertex_in(self.prototype_of[row], self.prefixes[self.prefixes_of[row]])

    def vertex_in(self, prototype: int, prefixes: Pairs) -> Vertex:
        vertex = self.prototypes[prototype].vertex
        paths = (
            (s, path + leaf) for (s, path), (_, leaf) in zip(prefixes, vertex.paths, strict=True)
        )
        return vertex._replace(paths=tuple(sorted(paths)))

    def depth(self, row: int, subsystem: str) -> int:
        return dict(self.prefixes[self.prefixes_of[row]]).get(subsystem, "").count("/")

    def name(self, row: int) -> str:
        """A vertex's id and path, for a message. This is slow, since it searches all ids."""
        ids = (f"{stem}{page.index(row)}" for stem, page in self._pages.items() if row in page)
        id_ = next(ids, None) or next(id_ for id_, at in self._unpaged.items() if at == row)
        if self.prototype_of[row] == ABSENT:
            return quote(id_)
        return f"{quote(id_)} ({brief(self.vertex(row).paths[0][1])})"

    def fail(self, row: int, problem: object) -> NoReturn:
        raise InputError(f"vertex {self.name(row)}: {problem}") from None

    def fail_edge(self, source: int, target: int, problem: str) -> NoReturn:
        raise InputError(f"edge {self.name(source)} -> {self.name(target)}: {problem}")

    def _row(self, id_: str) -> int:
        """The row of an id that is a short string and ends in a digit, as nearly all are.

        Any other id raises one of `_NEEDS_FULL_CHECK`.
        """
        slot, stem = _SLOTS[id_[-1:]], id_[:-1]
        if (page := self._pages.get(stem)) is None:
            if len(id_) > MAX_STRING_CHARS:
                raise KeyError(stem)
            page = self._pages[stem] = _EMPTY_PAGE[:]
        if (row := page[slot]) == ABSENT:
            row = page[slot] = self._new_row()
        return row

    def _row_of(self, field: Field) -> int:
        if (id_ := elements.decode_id(field))[-1:] in _SLOTS:
            return self._row(id_)
        if id_ not in self._unpaged:
            self._unpaged[id_] = self._new_row()
        return self._unpaged[id_]

    def _new_row(self) -> int:
        if (row := len(self.prototype_of)) >= MAX_VERTICES:
            raise InputError(TOO_MANY_VERTICES)
        self.prototype_of.append(ABSENT)
        self.prefixes_of.append(ABSENT)
        self.rank_of.append(NO_RANK)
        return row

    def _look_up(self, metadata: Any) -> tuple[int, int, int]:
        """The prototype, prefixes and rank of a vertex that is like one that was checked before.

        Any other vertex raises one of `_NEEDS_FULL_CHECK`.
        """
        key, prefixes = _split(metadata)
        if type(rank := metadata.get("rank", NO_RANK)) is not int or not NO_RANK <= rank <= MAX_ID:
            raise TypeError
        return self._known_prototypes[key], self._known_prefixes[prefixes], rank

    def _check_and_add(self, item: Field) -> tuple[int, int, int, int]:
        row = self._row_of(item.get("id"))
        with located(f"vertex {quote(item.get('id').value)}"):
            metadata = Field(item.value).get("metadata")
            prototype, rank = elements.decode_prototype(metadata), elements.decode_rank(metadata)
        key, prefixes = _split(metadata.value)
        if self._known_prototypes.setdefault(key, len(self.prototypes)) == len(self.prototypes):
            self.prototypes.append(prototype)
        if self._known_prefixes.setdefault(prefixes, len(self.prefixes)) == len(self.prefixes):
            self.prefixes.append(prefixes)
        return row, self._known_prototypes[key], self._known_prefixes[prefixes], rank

    def _ends_for(self, item: Any, position: int) -> list[Ends]:
        """The arrays to which an edge is added. An 'in' edge is reversed into a 'contains' edge."""
        if (key := repr(item.get("metadata"))) not in self._known_ends:
            metadata = Field(item, f"graph.edges[{position}]").get("metadata", {})
            self._known_ends[key] = [
                self._ends(Label())[::-1] if label == (CONTAINMENT, "in") else self._ends(label)
                for label in elements.decode_labels(metadata)
            ]
        return self._known_ends[key]

    def _ends(self, label: Label) -> Ends:
        return self.edges.setdefault(label, (array("i"), array("i")))


def _split(metadata: Any) -> tuple[tuple[object, ...], Pairs]:
    """Split a vertex into a key of all that `decode_prototype` reads, and its path prefixes."""
    get = metadata.get
    properties, ours = get("properties"), get("fluxres")
    key: tuple[object, ...] = (
        get("type"),
        get("id"),
        get("name"),
        get("basename"),
        get("size"),
        get("unit"),
        get("status"),
        repr(properties) if properties else type(properties),
        repr(ours) if ours else type(ours),
    )
    prefixes: Pairs = ()
    for subsystem, path in metadata["paths"].items():
        prefix, slash, leaf = path.rpartition("/")
        key += (subsystem, leaf)
        prefixes += ((subsystem, prefix + slash),)
    return key, prefixes
