"""A JGF graph as it is read: flat arrays, at some 50 bytes a vertex, in any order of arrival.

Large graphs repeat themselves, so an element is checked in full only if none like it came before.
"""

from array import array
from collections.abc import Iterable
from typing import Any, NoReturn

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.graph import elements
from fluxres.model.graph.elements import NO_RANK, Form
from fluxres.model.graph.limits import MAX_EDGES, MAX_STRING_CHARS, MAX_VERTICES
from fluxres.model.graph.values import CONTAINMENT, Label, Pairs, Vertex
from fluxres.model.idset import MAX_ID

ABSENT = -1
TOO_MANY_VERTICES = f"the graph is past the limit of {MAX_VERTICES} vertices: describe fewer nodes"

Ends = tuple["array[int]", "array[int]"]  # Sources and targets.

_SLOTS = {digit: int(digit) for digit in "0123456789"}
_EMPTY_PAGE = array("i", [ABSENT] * len(_SLOTS))
_UNUSUAL = (AttributeError, KeyError, RecursionError, TypeError)


class Table:
    """Vertices are rows, numbered as their ids are first seen, in a vertex or in an edge."""

    def __init__(self) -> None:
        self.forms: list[Form] = []
        self.folders: list[Pairs] = []  # Paths less their last step, in the order of a form's.
        self.form_of, self.folder_of, self.rank_of = array("i"), array("i"), array("i")
        self.edges: dict[Label, Ends] = {}
        self._known_forms: dict[tuple[object, ...], int] = {}
        self._known_folders: dict[Pairs, int] = {}
        self._known_ends: dict[str, list[Ends]] = {}
        # Ids that differ only in their last digit share a page: a dict entry for each would take
        # four times the memory.
        self._pages: dict[str, array[int]] = {}
        self._unpaged: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.form_of)

    def add_vertices(self, items: Iterable[Any]) -> None:
        for position, item in enumerate(items):
            try:
                row = self._row(item["id"])
                form, folder, rank = self._recognise(item["metadata"])
            except _UNUSUAL:
                row, form, folder, rank = self._learn(Field(item, f"graph.nodes[{position}]"))
            if self.form_of[row] != ABSENT:
                self.fail(row, "an earlier vertex has the same id: give each vertex its own")
            self.form_of[row], self.folder_of[row], self.rank_of[row] = form, folder, rank

    def add_edges(self, items: Iterable[Any]) -> None:
        last_metadata = last_source = object()
        for position, item in enumerate(items):
            try:
                if item["source"] != last_source:
                    source, last_source = self._row(item["source"]), item["source"]
                target = self._row(item["target"])
            except _UNUSUAL:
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
        return self.forms[self.form_of[row]].vertex.type

    def vertex(self, row: int) -> Vertex:
        return self.vertex_in(self.form_of[row], self.folders[self.folder_of[row]])

    def vertex_in(self, form: int, folders: Pairs) -> Vertex:
        vertex = self.forms[form].vertex
        paths = (
            (s, path + leaf) for (s, path), (_, leaf) in zip(folders, vertex.paths, strict=True)
        )
        return vertex._replace(paths=tuple(sorted(paths)))

    def depth(self, row: int, subsystem: str) -> int:
        return dict(self.folders[self.folder_of[row]]).get(subsystem, "").count("/")

    def name(self, row: int) -> str:
        """A vertex's id and path, for a message. This searches all ids."""
        ids = (f"{stem}{page.index(row)}" for stem, page in self._pages.items() if row in page)
        id_ = next(ids, None) or next(id_ for id_, at in self._unpaged.items() if at == row)
        if self.form_of[row] == ABSENT:
            return quote(id_)
        return f"{quote(id_)} ({brief(self.vertex(row).paths[0][1])})"

    def fail(self, row: int, problem: object) -> NoReturn:
        raise InputError(f"vertex {self.name(row)}: {problem}") from None

    def fail_edge(self, source: int, target: int, problem: str) -> NoReturn:
        raise InputError(f"edge {self.name(source)} -> {self.name(target)}: {problem}")

    def _row(self, id_: str) -> int:
        """Raises one of `_UNUSUAL` unless the id is a short string that ends in a digit."""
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
        if (row := len(self.form_of)) >= MAX_VERTICES:
            raise InputError(TOO_MANY_VERTICES)
        self.form_of.append(ABSENT)
        self.folder_of.append(ABSENT)
        self.rank_of.append(NO_RANK)
        return row

    def _recognise(self, metadata: Any) -> tuple[int, int, int]:
        """Form, folder and rank. Raises one of `_UNUSUAL` unless all are known to be good."""
        key, folders = _split(metadata)
        if type(rank := metadata.get("rank", NO_RANK)) is not int or not NO_RANK <= rank <= MAX_ID:
            raise TypeError
        return self._known_forms[key], self._known_folders[folders], rank

    def _learn(self, item: Field) -> tuple[int, int, int, int]:
        row = self._row_of(item.get("id"))
        try:
            metadata = Field(item.value).get("metadata")
            form, rank = elements.decode_form(metadata), elements.decode_rank(metadata)
        except InputError as error:
            raise InputError(f"vertex {quote(item.get('id').value)}: {error}") from None
        key, folders = _split(metadata.value)
        if self._known_forms.setdefault(key, len(self.forms)) == len(self.forms):
            self.forms.append(form)
        if self._known_folders.setdefault(folders, len(self.folders)) == len(self.folders):
            self.folders.append(folders)
        return row, self._known_forms[key], self._known_folders[folders], rank

    def _ends_for(self, item: Any, position: int) -> list[Ends]:
        """Where an edge goes. One that says 'in' is turned round, to say 'contains'."""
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
    """A key made of all that `decode_form` reads, and the vertex's folders."""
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
    folders: Pairs = ()
    for subsystem, path in metadata["paths"].items():
        folder, slash, leaf = path.rpartition("/")
        key += (subsystem, leaf)
        folders += ((subsystem, folder + slash),)
    return key, folders
