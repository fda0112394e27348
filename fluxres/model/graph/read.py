"""Reads JGF, bare or under the `scheduling` key of R."""

import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from fluxres.model.document import Field, nests_deeper
from fluxres.model.errors import InputError, located
from fluxres.model.graph.assemble import assemble
from fluxres.model.graph.jsonstream import TOO_DEEP, TOO_LARGE, UNFINISHED, JsonStream
from fluxres.model.graph.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUE_CHARS, MAX_VERTICES
from fluxres.model.graph.table import TOO_MANY_VERTICES, VertexTable
from fluxres.model.graph.values import Graph
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_lifetime, decode_r, decode_scheduling

_SMALL_SCHEDULING_CHARS = 2**20
_SCAN_BYTES = 2**20
_SHORTEST_VERTEX = '{"id":0,"metadata":{"type":"t","paths":{"s":"/p"}}}'


class Document(NamedTuple):
    """The contents of R, of JGF, or of R that carries JGF.

    `r` is the resource set that R describes, and `jgf` the one that the vertices describe. `jgf`
    and `graph` are either both set or both None.
    """

    r: ResourceSet | None
    jgf: ResourceSet | None
    graph: Graph | None


def read_jgf(file: BinaryIO) -> tuple[ResourceSet, Graph]:
    """Read a file's graph, and the resource set that its vertices describe.

    If the graph stands inside R, the rest of R is ignored.
    """
    return _decode_jgf(*_split_only(file))


def decode_jgf(document: object) -> tuple[ResourceSet, Graph]:
    return _decode_jgf(document, VertexTable())


def read_document(file: BinaryIO) -> Document:
    """Read R or JGF. If R's `scheduling` key holds JGF, the graph is taken out of that key."""
    return _decode_document(*_split_only(file))


def read_documents(file: BinaryIO) -> Iterator[Document]:
    """Read a file that holds one or more documents, one after another."""
    stream = _open(file)
    yield _decode_document(*_Splitter(stream).split())
    number = 1
    while stream.has_more():
        number += 1
        with located(f"document {number}"):
            yield _decode_document(*_Splitter(stream).split())


def decode_document(document: object) -> Document:
    return _decode_document(document, VertexTable())


def _decode_document(document: object, table: VertexTable) -> Document:
    bare = "graph" in Field(document).expect(dict)
    r = None if bare else decode_r(_without_graph(document))
    if bare or _find_graph(document):
        return Document(r, *_decode_jgf(document, table))
    return Document(r, None, None)


def _decode_jgf(document: object, table: VertexTable) -> tuple[ResourceSet, Graph]:
    """`table` has the vertices and edges that were streamed, and `document` has all the rest."""
    graph = _find_graph(document) or Field(document).get("graph")
    table.add_vertices([graph.get("nodes").expect(list)])
    table.add_edges([graph.get("edges", []).expect(list)])
    ours = graph.get("metadata", {}).get("fluxres", {})
    (starttime, expiration), scheduling = decode_lifetime(ours), decode_scheduling(ours)
    resources, value = assemble(table)
    nslots = ours.get("nslots", 0).count()
    return resources._replace(
        starttime=starttime, expiration=expiration, nslots=nslots, scheduling=scheduling
    ), value


def _find_graph(document: object) -> Field | None:
    """The graph under R's `scheduling` key, if RFC 40 says that it is JGF."""
    scheduling = Field(document).get("scheduling", {})
    if not isinstance(scheduling.value, dict) or not _by_fluxion(scheduling.value):
        return None
    graph = scheduling.get("graph", None)
    return graph if isinstance(graph.value, dict) and "nodes" in graph.value else None


def _by_fluxion(scheduling: dict[str, Any]) -> bool:
    return scheduling.get("writer") in (None, "fluxion", "fluxion:jgf", "fluxion:jgf_shorthand")


def _without_graph(document: Any) -> object:
    if not _find_graph(document):
        return document
    rest = {k: v for k, v in document["scheduling"].items() if k not in ("graph", "writer")}
    return document | {"scheduling": rest or None}


def _open(file: BinaryIO) -> JsonStream:
    _check_size(file)
    stream = JsonStream(file)
    if not stream.has_more():
        stream.fail("the file ends before its JSON does: it is empty, and should hold R or JGF")
    if stream.peek() == "<":
        raise InputError("it looks like XML: make R of a FILE.xml with 'fluxres R convert'")
    return stream


def _split_only(file: BinaryIO) -> tuple[object, VertexTable]:
    stream = _open(file)
    parts = _Splitter(stream).split()
    stream.finish()
    return parts


class _Splitter:
    """Streams a document's vertices and edges into a table, and returns the rest as plain JSON."""

    def __init__(self, stream: JsonStream) -> None:
        self._stream, self._table, self._chars_left = stream, VertexTable(), MAX_VALUE_CHARS

    def split(self) -> tuple[object, VertexTable]:
        document = self._object(self._top_member)
        if nests_deeper(document, MAX_DEPTH):  # It gets encoded again, by code that recurses.
            raise InputError(TOO_DEEP)
        return document, self._table

    def _object(self, member: Callable[[str, dict[str, Any]], object]) -> object:
        """Read an object key by key.

        `member` reads a value, given its key and the earlier members.
        """
        if self._stream.peek() != "{":
            return self._keep()
        members: dict[str, Any] = {}
        for key in self._stream.keys():  # noqa: SIM118
            self._spend(len(key))
            if key in members:
                self._stream.fail("this key stands twice in its object: keep one")
            members[key] = member(key, members)
        return members

    def _top_member(self, key: str, _: dict[str, Any]) -> object:
        if key == "graph":
            return self._object(self._graph_member)
        if key != "scheduling":
            return self._keep()
        # The key `writer` may come last, and say that `graph` is not JGF. So a small object is read
        # whole, and judged afterwards.
        whole = self._stream.value_within(_SMALL_SCHEDULING_CHARS)
        return self._object(self._scheduling_member) if whole is UNFINISHED else whole

    def _scheduling_member(self, key: str, earlier: dict[str, Any]) -> object:
        if key == "graph" and _by_fluxion(earlier):
            return self._object(self._graph_member)
        value = self._keep()
        if self._table and not _by_fluxion({key: value}):
            self._stream.fail("a large graph of another writer was read as JGF: put 'writer' first")
        return value

    def _graph_member(self, key: str, _: dict[str, Any]) -> object:
        if key not in ("nodes", "edges") or self._stream.peek() != "[":
            return self._keep()
        from fluxres.model.graph.records import EDGES, VERTICES

        if key == "nodes":
            self._table.add_vertices(self._stream.batches(VERTICES.decode))
        else:
            self._table.add_edges(self._stream.batches(EDGES.decode))
        return []

    def _keep(self) -> object:
        """Read the next value whole, and count it against the limit."""
        self._stream.peek()
        start, value = self._stream.offset, self._stream.value()
        self._spend(self._stream.offset - start)
        return value

    def _spend(self, chars: int) -> None:
        self._chars_left -= chars
        if self._chars_left < 0:
            self._stream.fail(
                f"what is not a vertex or an edge is past the limit of {MAX_VALUE_CHARS} "
                "characters: shorten it"
            )


def _check_size(file: BinaryIO) -> None:
    """Refuse a file that is too large before parsing it.

    A pipe is refused when it passes the limit.
    """
    if not file.seekable():
        return
    start = file.tell()
    size = file.seek(0, os.SEEK_END) - start
    if size > MAX_FILE_BYTES:
        raise InputError(TOO_LARGE)
    file.seek(start)
    if size > MAX_VERTICES * len(_SHORTEST_VERTEX):
        vertices = 0
        while data := file.read(_SCAN_BYTES):
            if (vertices := vertices + data.count(b'"paths"')) > MAX_VERTICES:
                raise InputError(TOO_MANY_VERTICES)
        file.seek(start)
