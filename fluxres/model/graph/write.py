"""Writes JGF, as one document in chunks or as many small documents, and exports it to networkx."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from fluxres.model.graph.render import SEPARATOR, Renderer, dumps
from fluxres.model.graph.values import Graph
from fluxres.model.graph.walk import Target, Walk
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet

if TYPE_CHECKING:
    import networkx

_CHUNK_CHARS = 2**16


def write_jgf(resources: ResourceSet, graph: Graph | None = None) -> Iterator[str]:
    """Yield the chunks of one JSON document.

    `resources` decides which ranks, cores and GPUs exist, and `graph` adds the rest.
    """
    walk = Walk(graph)
    renderer = Renderer(resources, walk, resources.ranks)

    def texts(render: Callable[[list[int], Target | None], list[str]]) -> Iterator[str]:
        """This runs twice, so that the edges need not be kept in memory."""
        seen: set[int] = set()
        for step in walk.steps(resources.nodes, resources.ranks):
            yield from render(walk.graph.ancestry(step.needs, seen), step.target)

    return _document(resources, texts(renderer.vertices), texts(renderer.edges))


def jgf_pieces(
    resources: ResourceSet, graph: Graph | None, ranks: IdSet, max_bytes: int = 2**20
) -> Iterator[tuple[IdSet, str]]:
    """Yield one or more whole JGF documents, each with the ranks that it describes.

    A piece ends with the node or vertex that takes it to `max_bytes`. A piece has no ranks if other
    vertices fill it. A vertex has the same id in every piece and every call.
    """
    if not resources.ranks <= ranks:
        resources = resources._replace(nslots=0)
    walk = Walk(graph)
    renderer = Renderer(resources, walk, ranks)
    vertices, edges = list[str](), list[str]()
    held, seen, size = list[int](), set[int](), 0
    for step in walk.steps(resources.nodes, ranks):
        if size and size >= max_bytes:
            yield IdSet(held), "".join(_document(resources, vertices, edges))
            vertices, edges, held, seen, size = [], [], [], set(), 0
            # Only the first piece has these.
            resources = resources._replace(nslots=0, scheduling=None)
        above = walk.graph.ancestry(step.needs, seen)
        for texts, render in (vertices, renderer.vertices), (edges, renderer.edges):
            texts.extend(new := render(above, step.target))
            size += sum(map(len, new))
        held += [step.target.rank] if step.target else []
    yield IdSet(held), "".join(_document(resources, vertices, edges))


def to_networkx(
    resources: ResourceSet, graph: Graph | None = None, ranks: IdSet | None = None
) -> "networkx.MultiDiGraph[str]":
    """The whole graph, or the part for some ranks, as a networkx graph.

    Its nodes are JGF's vertex ids, and their attributes are the metadata. An edge's key is its
    subsystem, since two vertices may be joined in several subsystems.
    """
    import networkx

    result: networkx.MultiDiGraph[str] = networkx.MultiDiGraph()
    for _, text in jgf_pieces(resources, graph, resources.ranks if ranks is None else ranks):
        piece = json.loads(text)["graph"]
        result.add_nodes_from((vertex["id"], vertex["metadata"]) for vertex in piece["nodes"])
        for edge in piece["edges"]:
            metadata = edge["metadata"]
            result.add_edge(edge["source"], edge["target"], metadata["subsystem"], **metadata)
    return result


def _document(
    resources: ResourceSet, vertices: Iterable[str], edges: Iterable[str]
) -> Iterator[str]:
    ours: dict[str, object] = {
        key: value
        for key in ("starttime", "expiration", "nslots")
        if (value := getattr(resources, key))
    }
    if resources.scheduling is not None:
        ours["scheduling"] = resources.scheduling
    metadata = f'"metadata":{dumps({"fluxres": ours})},' if ours else ""
    yield f'{{"graph":{{{metadata}"nodes":['
    yield from _array(vertices)
    yield '\n],"edges":['
    yield from _array(edges)
    yield "\n]}}\n"


def _array(runs: Iterable[str]) -> Iterator[str]:
    """The items of an array, in chunks that are large enough to be written cheaply."""
    chunk, size = list[str](), 0
    for position, run in enumerate(runs):
        chunk += SEPARATOR if position else "\n", run
        if (size := size + len(run)) >= _CHUNK_CHARS:
            yield "".join(chunk)
            chunk, size = [], 0
    yield "".join(chunk)
