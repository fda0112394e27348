"""Holds a JGF graph while it is read, in flat arrays that take some 50 bytes a vertex.

Vertices and edges may come in any order. Large graphs repeat themselves, so an element is checked
in full only if none like it came before.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NoReturn

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, located, quote
from fluxres.model.graph import elements
from fluxres.model.graph.elements import NO_RANK, Prototype
from fluxres.model.graph.limits import MAX_EDGES, MAX_VERTICES
from fluxres.model.graph.rowindex import ABSENT, RowIndex
from fluxres.model.graph.values import CONTAINMENT, Label, Pairs, Vertex

if TYPE_CHECKING:
    from fluxres.model.graph.records import VertexRecord

TOO_MANY_VERTICES = f"the graph is past the limit of {MAX_VERTICES} vertices: describe fewer nodes"

Ends = tuple["array[int]", "array[int]"]  # Sources and targets.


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
        self._known_prototypes: dict[object, int] = {}
        self._known_prefixes: dict[object, int] = {}
        self._known_ends: dict[str, list[Ends]] = {}
        self._index = RowIndex()

    def __len__(self) -> int:
        return len(self.prototype_of)

    def add_vertices(self, batches: Iterable[Sequence[Any]]) -> None:
        """A batch holds either records or decoded JSON."""
        from fluxres.model.graph.records import VERTICES  # Plain R is read without msgspec.

        position = 0
        for batch in batches:
            self._add_vertices(VERTICES.convert(batch, position))
            position += len(batch)

    def _add_vertices(self, vertices: "list[VertexRecord]") -> None:
        """This loop is most of the time of a large file, so it calls little for a usual vertex."""
        rows = self._rows([vertex.id for vertex in vertices])
        prototype_of, prefixes_of, rank_of = self.prototype_of, self.prefixes_of, self.rank_of
        known_prototypes, known_prefixes = self._known_prototypes, self._known_prefixes
        last_folders, prefixes = None, None
        for row, vertex in zip(rows, vertices, strict=True):
            m = vertex.metadata
            if len(m.paths) == 1:
                [(subsystem, path)] = m.paths.items()
                folder, slash, leaf = path.rpartition("/")
            else:
                subsystem, folder, slash, leaf = _split_paths(m.paths)
            notes = repr((m.properties, m.fluxres)) if m.properties or m.fluxres else None
            # `key` has all that makes a prototype, and `folders` the rest of the paths.
            key = m.type, m.id, m.name, m.basename, m.size, m.unit, m.status, notes, subsystem, leaf
            if (folders := (subsystem, folder, slash)) != last_folders:
                last_folders, prefixes = folders, known_prefixes.get(folders)
            if prototype_of[row] != ABSENT:
                self.fail(row, "an earlier vertex has the same id: give each vertex its own")
            if prefixes is None or (prototype := known_prototypes.get(key)) is None:
                prototype, prefixes = self._check_and_add(vertex, key, folders)
            prototype_of[row], prefixes_of[row] = prototype, prefixes
            if m.rank is not None:
                rank_of[row] = m.rank

    def add_edges(self, batches: Iterable[Sequence[Any]]) -> None:
        from fluxres.model.graph.records import EDGES, plain

        position = 0
        for batch in batches:
            if position + len(batch) > MAX_EDGES:
                raise InputError(f"the graph is past the limit of {MAX_EDGES} edges: use fewer")
            edges = EDGES.convert(batch, position)
            named = [edge.source for edge in edges]
            distinct = dict.fromkeys(named)
            row_of = dict(zip(distinct, self._rows(distinct), strict=True))
            sources, targets = [row_of[id_] for id_ in named], self._rows([e.target for e in edges])
            start = 0
            for metadata, alike in groupby([edge.metadata for edge in edges]):
                end = start + len(list(alike))
                for ends in self._ends_for(plain(metadata), position + start):
                    ends[0].fromlist(sources[start:end])
                    ends[1].fromlist(targets[start:end])
                start = end
            position += len(edges)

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
        """A vertex's id and path, for a message."""
        id_ = self._index.id_of(row)
        if self.prototype_of[row] == ABSENT:
            return quote(id_)
        return f"{quote(id_)} ({brief(self.vertex(row).paths[0][1])})"

    def fail(self, row: int, problem: object) -> NoReturn:
        raise InputError(f"vertex {self.name(row)}: {problem}") from None

    def fail_edge(self, source: int, target: int, problem: str) -> NoReturn:
        raise InputError(f"edge {self.name(source)} -> {self.name(target)}: {problem}")

    def _rows(self, ids: Iterable[str | int]) -> list[int]:
        """The row of each id. A new id gets an empty one."""
        rows = self._index.rows(ids)
        if self._index.count > MAX_VERTICES:
            raise InputError(TOO_MANY_VERTICES)
        new = self._index.count - len(self)
        self.prototype_of += array("i", [ABSENT]) * new
        self.prefixes_of += array("i", [ABSENT]) * new
        self.rank_of += array("i", [NO_RANK]) * new
        return rows

    def _check_and_add(
        self, vertex: "VertexRecord", key: object, folders: object
    ) -> tuple[int, int]:
        """The prototype and the prefixes of a vertex, of which one or both are new."""
        with located(f"vertex {quote(vertex.id)}"):
            if key in self._known_prototypes:
                elements.decode_leaves(Field(vertex.metadata.paths, "metadata.paths"))
            else:
                self.prototypes.append(elements.decode_prototype(vertex.metadata.as_field()))
                self._known_prototypes[key] = len(self.prototypes) - 1
        if self._known_prefixes.setdefault(folders, len(self.prefixes)) == len(self.prefixes):
            paths = vertex.metadata.paths.items()
            self.prefixes.append(tuple((s, path.rpartition("/")[0] + "/") for s, path in paths))
        return self._known_prototypes[key], self._known_prefixes[folders]

    def _ends_for(self, given: object, position: int) -> list[Ends]:
        """The arrays to which an edge is added. An 'in' edge is reversed into a 'contains' edge."""
        if (key := repr(given)) not in self._known_ends:
            metadata = Field(given or {}, f"graph.edges[{position}].metadata")
            self._known_ends[key] = [
                self._ends(Label())[::-1] if label == (CONTAINMENT, "in") else self._ends(label)
                for label in elements.decode_labels(metadata)
            ]
        return self._known_ends[key]

    def _ends(self, label: Label) -> Ends:
        return self.edges.setdefault(label, (array("i"), array("i")))


def _split_paths(paths: dict[str, str]) -> tuple[Any, Any, Any, Any]:
    """Columns of the subsystems, and of the folder, last slash and last step of their paths."""
    parts = [(subsystem, *path.rpartition("/")) for subsystem, path in paths.items()]
    subsystems, folders, slashes, leaves = zip(*parts, strict=True) if parts else ((),) * 4
    return subsystems, folders, slashes, leaves
