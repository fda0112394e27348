"""Makes the JSON text of vertices and edges.

The subtree of each kind of node is rendered once, as a template with blanks for what differs from
node to node.

A vertex's id depends only on its place. Above the nodes, the id is the vertex's index in the graph.
Within a node, it is the rank plus one, followed by the part's number in seven digits.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.graph import subtree
from fluxres.model.graph.limits import MAX_PARTS
from fluxres.model.graph.values import Label, Pairs, Part, Vertex
from fluxres.model.graph.walk import Target, Walk
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_shape
from fluxres.model.shape import Shape

SEPARATOR = ",\n"

# The blanks of a template. JSON escapes control characters, so no name can hold one.
_ID, _UUID, _RANK, _PATH = "\x01", "\x02", "\x03", "\x04"
_BLANK = re.compile(f"({_ID}|{_UUID}|{_RANK}|{_PATH}.*?{_PATH})")
_MEMORY_PART = 9_999_999
_CACHED_TEMPLATES = 64
_CACHED_PARTS = 4096

dumps = json.JSONEncoder(separators=(",", ":")).encode


class _Template(NamedTuple):
    vertices: list[str]  # Fixed text and blanks, in turn.
    pick: Callable[[dict[str, str]], tuple[str, ...]]  # Finds the text for each of those blanks.
    edges: list[str]  # Fixed text. The one blank between them is the start of an id.
    numbers: frozenset[int]
    shape: Shape
    memory: int | None


class Renderer:
    def __init__(self, resources: ResourceSet, walk: Walk, ranks: IdSet) -> None:
        self._walk = walk
        self._shapes = rankmap.by_rank(rankmap.restrict(resources.shapes, ranks))
        self._memory = rankmap.by_rank(rankmap.restrict(resources.memory, ranks))
        self._properties: dict[int, list[str]] = {}
        for name, holders in sorted(resources.properties.items()):
            for rank in holders & ranks:
                self._properties.setdefault(rank, []).append(name)
        self._template = lru_cache(_CACHED_TEMPLATES)(self._make_template)

    def vertices(self, above: list[int], target: Target | None) -> list[str]:
        """The text of some vertices above the nodes, and then of a node with its subtree."""
        texts = [_vertex(self._walk.vertices[i], str(i), _uuid("0" * 8, i), "-1") for i in above]
        if target is None:
            return texts
        rank, host, placement = target
        template, notes = self._fit(target)
        vertex = placement.vertex_for(host)
        properties = _property_pairs(self._properties.get(rank, []), vertex.properties)
        prefix, uuid = str(rank + 1), f"{rank + 1:08}"
        own = vertex._replace(properties=properties)
        texts.append(_vertex(own, _part_id(prefix, 0), _uuid(uuid, 0), str(rank), notes))
        if template.numbers:
            blanks = {_ID: prefix, _UUID: uuid, _RANK: str(rank)}
            blanks |= {_path_blank(s): dumps(path)[1:-1] for s, path in vertex.paths}
            filled = template.vertices.copy()
            filled[1::2] = template.pick(blanks)
            texts.append("".join(filled))
        return texts

    def edges(self, above: list[int], target: Target | None) -> list[str]:
        """The text of the edges that lead into those vertices."""
        texts = [_edge(*edge) for i in above for edge in self._walk.graph.edges_into.get(i, ())]
        if target is None:
            return texts
        template, prefix = self._fit(target)[0], str(target.rank + 1)
        texts += [
            _edge(_end_id(prefix, edge.source), _end_id(prefix, edge.target), edge.label)
            for edge in target.placement.edges
            if all(end >= ~0 or ~end in template.numbers for end in edge[:2])
        ]
        if template.numbers:
            texts.append(prefix.join(template.edges))
        return texts

    def _fit(self, target: Target) -> tuple[_Template, dict[str, Any]]:
        """The template of a node's subtree, and notes on what its vertices cannot say exactly."""
        shape, memory = self._shapes[target.rank], self._memory.get(target.rank)
        if len(shape.cores) + len(shape.gpus) + len(shape.sockets) >= MAX_PARTS:
            raise InputError(
                f"rank {target.rank} is past JGF's limit of {MAX_PARTS} vertices in a node: use R"
            )
        template = self._template(target.placement.kind, shape, None)
        notes: dict[str, Any] = {}
        if memory is not None and memory != template.memory:
            template = self._template(target.placement.kind, shape, subtree.round_memory(memory))
            if memory != template.memory:
                notes["memory"] = memory
        if shape.has_layout and shape != template.shape:
            notes["shape"] = encode_shape(shape)
        return template, notes

    def _make_template(
        self, kind: int | None, shape: Shape, memory: subtree.Amount | None
    ) -> _Template:
        given = {} if kind is None else dict(enumerate(self._walk.graph.kinds[kind], 1))
        parts = subtree.fit_ids(given, shape)
        if memory and subtree.bytes_in(memory) != subtree.memory_of(parts):
            parts = subtree.fit_memory(parts, memory, _MEMORY_PART)
        texts = [_part(number, part) for number, part in parts.items()]
        vertices = _BLANK.split(SEPARATOR.join(vertex for vertex, _ in texts))
        return _Template(
            vertices,
            itemgetter(*vertices[1::2]) if parts else lambda _: (),
            SEPARATOR.join(edge for _, edge in texts).split(_ID),
            frozenset(parts),
            subtree.shape_of(parts),
            subtree.memory_of(parts),
        )


def _property_pairs(names: list[str], valued: Pairs) -> Pairs:
    """A node's properties as JGF has them. 'key=value' is split if it came from such a pair."""
    pairs = {f"{key}={value}": (key, value) for key, value in valued if key not in names}
    return tuple(pairs.get(name, (name, "")) for name in names)


@lru_cache(_CACHED_PARTS)
def _part(number: int, part: Part) -> tuple[str, str]:
    id_ = _part_id(_ID, number)
    # Fluxion needs a containment path on every vertex that has a rank.
    rank = _RANK if "containment" in dict(part.vertex.paths) else "-1"
    vertex = _vertex(part.vertex, id_, _uuid(_UUID, number), rank)
    return vertex, _edge(_part_id(_ID, part.parent), id_, part.label)


def _part_id(prefix: str, number: int) -> str:
    return f"{prefix}{number:07}"


def _end_id(prefix: str, end: int) -> str:
    return str(end) if end >= 0 else _part_id(prefix, ~end)


def _uuid(prefix: str, number: int) -> str:
    return f"{prefix}-0000-8000-8000-{number:012}"


@lru_cache(_CACHED_PARTS)
def _path_blank(subsystem: str) -> str:
    return f"{_PATH}{dumps(subsystem)}{_PATH}"


def _paths(paths: Pairs) -> Iterator[str]:
    for subsystem, path in paths:
        start = "" if path.startswith("/") else f"{_path_blank(subsystem)}/"
        yield f'{dumps(subsystem)}:"{start}{dumps(path)[1:]}'


def _vertex(
    vertex: Vertex, id_: str, uuid: str, rank: str, notes: dict[str, Any] | None = None
) -> str:
    metadata = {
        "type": vertex.type,
        "basename": vertex.basename,
        "name": vertex.name,
        "id": vertex.id,
        "size": vertex.size,
        "unit": vertex.unit,
        "properties": dict(vertex.properties),
    }
    metadata |= {key: v for key, v in (("status", vertex.status), ("fluxres", notes)) if v}
    return (
        f'{{"id":"{id_}","metadata":{dumps(metadata)[:-1]},"uuid":"{uuid}","rank":{rank},'
        f'"paths":{{{",".join(_paths(vertex.paths))}}}}}}}'
    )


def _edge(source: int | str, target: int | str, label: Label) -> str:
    return f'{{"source":"{source}","target":"{target}","metadata":{_label(label)}}}'


@lru_cache(_CACHED_PARTS)
def _label(label: Label) -> str:
    return dumps(label._asdict())
