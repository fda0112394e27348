"""The graph as an immutable value: the vertices above the nodes, and each node's place and kind."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Identity, Nodes

CONTAINMENT = "containment"

Pairs = tuple[tuple[str, str], ...]

_DIGITS = re.compile(r"([0-9]+)")
_MAX_ID_DIGITS = 18


class Vertex(NamedTuple):
    """A resource pool of RFC 4. Siblings are sorted by these fields, in this order."""

    type: str
    id: int
    name: str
    basename: str
    paths: Pairs  # By subsystem.
    size: int = 1
    unit: str = ""
    status: int = 0
    properties: Pairs = ()

    def depth(self, subsystem: str) -> int:
        """The length of this vertex's path. A root has 1, and a vertex outside the subsystem 0."""
        return dict(self.paths).get(subsystem, "").count("/")


class Label(NamedTuple):
    subsystem: str = CONTAINMENT
    relationship: str = "contains"


class Edge(NamedTuple):
    source: int
    target: int
    label: Label = Label()


class Part(NamedTuple):
    """A vertex inside a node, such as a socket or a core.

    Parts are numbered from 1, parents first, and 0 stands for the node. A path without a leading
    slash is relative to the node's own path.
    """

    vertex: Vertex
    parent: int = 0
    label: Label = Label()


Kind = tuple[Part, ...]
"""The subtree that the nodes of one kind have."""


class Placement(NamedTuple):
    """What a graph says of a node, apart from its host name, so that neighbours share one value.

    `kind` is an index into the graph's kinds. An end of an edge is either an index into the graph's
    vertices, or `~n` for this node's part n.
    """

    vertex: Vertex
    kind: int | None
    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, node: Vertex, kind: int | None, edges: tuple[Edge, ...]) -> "Placement":
        """Leave out what follows from the host name. `vertex_for` fills it in again."""
        tail = f"/{node.name}"
        nameless = node._replace(
            id=node.id - number_in(node.name),
            name="",
            basename="" if node.basename == node.name else node.basename,
            paths=tuple((s, p[: 1 - len(tail)] if p.endswith(tail) else p) for s, p in node.paths),
            properties=tuple((key, value) for key, value in node.properties if value),
        )
        return cls(nameless, kind, edges)

    def vertex_for(self, host: str) -> Vertex:
        leaf = host.replace("/", "_")
        return self.vertex._replace(
            id=self.vertex.id + number_in(host),
            name=host,
            basename=self.vertex.basename or host,
            paths=tuple((s, p + leaf if p.endswith("/") else p) for s, p in self.vertex.paths),
        )

    @property
    def neighbours(self) -> list[int]:
        """The vertices above the nodes that this node has an edge from or to."""
        return [end for edge in self.edges for end in edge[:2] if end >= 0]


@dataclass(frozen=True)
class Graph:
    """What a JGF document has beyond its resource set. A graph knows hosts, and not their ranks.

    Its order is canonical, so two documents that differ only in order or in ids give equal graphs.
    """

    vertices: tuple[Vertex, ...] = ()  # The vertices outside the nodes, parents first.
    edges: tuple[Edge, ...] = ()  # The edges between those vertices.
    kinds: tuple[Kind, ...] = ()
    hosts: Hostlist = field(default_factory=Hostlist)  # A name repeats for each of its ranks.
    # Each with the positions in `hosts` that have it.
    placements: tuple[tuple[Placement, IdSet], ...] = ()

    @cached_property
    def placement_of(self) -> dict[Identity, Placement]:
        at = {position: one for one, positions in self.placements for position in positions}
        return {identity: at[i] for i, identity in Nodes.numbered(self.hosts).identities()}

    @cached_property
    def edges_into(self) -> dict[int, list[Edge]]:
        into: dict[int, list[Edge]] = {}
        for edge in self.edges:
            into.setdefault(edge.target, []).append(edge)
        return into

    def ancestry(self, starts: list[int], seen: set[int]) -> list[int]:
        """Find `starts` and every vertex that leads to them, in any subsystem.

        Vertices in `seen` are left out, and those that are found are added to `seen`.
        """
        found, pending = [], list(starts)
        while pending:
            if (index := pending.pop()) not in seen:
                seen.add(index)
                found.append(index)
                pending += [edge.source for edge in self.edges_into.get(index, ())]
        return sorted(found)

    @cached_property
    def nodeless_children(self) -> dict[int | None, list[int]]:
        """The vertices that lead to no node, such as a chassis's SSDs, by their parent.

        Roots are under None.
        """
        over_nodes: set[int] = set()
        self.ancestry([end for one, _ in self.placements for end in one.neighbours], over_nodes)
        children: dict[int | None, list[int]] = {}
        for index in range(len(self.vertices)):
            if index not in over_nodes:
                parents = (e.source for e in self.edges_into.get(index, ()) if e.source < index)
                children.setdefault(max(parents, default=None), []).append(index)
        return children

    def to_json(self) -> dict[str, Any]:
        """A compact form that `json.dumps` and msgpack take."""
        parts: dict[Part, int] = {}
        kinds = [[parts.setdefault(part, len(parts)) for part in kind] for kind in self.kinds]
        return {
            "vertices": _listed(self.vertices),
            "edges": _listed(self.edges),
            "parts": _listed(tuple(parts)),
            "kinds": kinds,
            "hosts": str(self.hosts),
            "placements": [[*_listed(one), str(where)] for one, where in self.placements],
        }

    @classmethod
    def from_json(cls, document: Any) -> "Graph":
        """The inverse of `to_json`."""
        try:
            parts = [Part(_vertex(v), up, Label(*label)) for v, up, label in document["parts"]]
            return cls(
                tuple(map(_vertex, document["vertices"])),
                _edges(document["edges"]),
                tuple(tuple(parts[i] for i in kind) for kind in document["kinds"]),
                Hostlist.parse(document["hosts"]),
                tuple(
                    (Placement(_vertex(vertex), kind, _edges(edges)), IdSet.parse(where))
                    for vertex, kind, edges, where in document["placements"]
                ),
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"bad compact graph ({brief(error)}): use the same fluxres version on both sides"
            ) from None


def number_in(name: str) -> int:
    """The number that ends a name. A name without one gives -1, as in Fluxion."""
    digits = name[len(name.rstrip("0123456789")) :]
    return int(digits) if 0 < len(digits) <= _MAX_ID_DIGITS else -1


def natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key that puts n2 before n10."""
    words = _DIGITS.split(name)
    return [
        (len(w.lstrip("0")), w.lstrip("0")) if i % 2 else (0, w) for i, w in enumerate(words)
    ], name


def _listed(value: tuple[Any, ...]) -> list[Any]:
    return [_listed(item) if isinstance(item, tuple) else item for item in value]


def _vertex(fields: list[Any]) -> Vertex:
    vertex = Vertex(*fields)
    return vertex._replace(
        paths=tuple((key, value) for key, value in vertex.paths),
        properties=tuple((key, value) for key, value in vertex.properties),
    )


def _edges(rows: list[Any]) -> tuple[Edge, ...]:
    return tuple(Edge(source, target, Label(*label)) for source, target, label in rows)
