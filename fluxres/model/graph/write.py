"""Writes JGF: one document in chunks, or many small documents that add up to it."""

from collections.abc import Iterable, Iterator
from itertools import chain

from fluxres.model.graph.render import SEPARATOR, Renderer, Text, dumps
from fluxres.model.graph.values import Graph
from fluxres.model.graph.walk import Step, Walk
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet


def write_jgf(resources: ResourceSet, graph: Graph | None = None) -> Iterator[str]:
    """Chunks of one JSON document. `resources` decides what exists; `graph` adds the rest."""
    walk = Walk(graph)
    renderer = Renderer(resources, walk, resources.ranks)

    def texts() -> Iterator[Text]:  # Rendered twice, so that the edges need not be kept.
        seen: set[int] = set()
        for step in walk.steps(resources.nodes, resources.ranks):
            yield from _render(step, walk, renderer, seen)

    return _document(resources, texts(), texts())


def jgf_pieces(
    resources: ResourceSet, graph: Graph | None, ranks: IdSet, max_bytes: int = 2**20
) -> Iterator[tuple[IdSet, str]]:
    """Whole JGF documents, each with the ranks that it describes; always at least one.

    A piece ends with the node or vertex that takes it to `max_bytes`. It has no ranks if
    vertices without a rank fill it. Equal vertices have equal ids in all pieces and calls.
    """
    if not resources.ranks <= ranks:
        resources = resources._replace(nslots=0)
    walk = Walk(graph)
    renderer = Renderer(resources, walk, ranks)
    texts, held, seen, size = list[Text](), list[int](), set[int](), 0
    for step in walk.steps(resources.nodes, ranks):
        if size and size >= max_bytes:
            yield IdSet(held), "".join(_document(resources, texts, texts))
            texts, held, seen, size = [], [], set(), 0
            resources = resources._replace(nslots=0, scheduling=None)  # Once is enough.
        for text in _render(step, walk, renderer, seen):
            texts.append(text)
            size += sum(map(len, chain(*text)))
        held += [step.target.rank] if step.target else []
    yield IdSet(held), "".join(_document(resources, texts, texts))


def _render(step: Step, walk: Walk, renderer: Renderer, seen: set[int]) -> Iterator[Text]:
    yield renderer.upper(walk.graph.ancestry(step.needs, seen))
    if step.target:
        yield renderer.node(step.target)


def _document(
    resources: ResourceSet, for_vertices: Iterable[Text], for_edges: Iterable[Text]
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
    yield from _array(run for text in for_vertices for run in text.vertices)
    yield '\n],"edges":['
    yield from _array(run for text in for_edges for run in text.edges)
    yield "\n]}}\n"


def _array(runs: Iterable[str]) -> Iterator[str]:
    for position, run in enumerate(runs):
        yield (SEPARATOR if position else "\n") + run
