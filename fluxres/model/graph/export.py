"""The whole graph, or part of it, as a networkx graph."""

import json
from typing import TYPE_CHECKING

from fluxres.model.graph.values import Graph
from fluxres.model.graph.write import jgf_pieces
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet

if TYPE_CHECKING:
    import networkx


def to_networkx(
    resources: ResourceSet, graph: Graph | None = None, ranks: IdSet | None = None
) -> "networkx.MultiDiGraph[str]":
    """Nodes are JGF's vertex ids, and attributes its metadata. An edge's key is its subsystem,
    since two vertices may be joined in several."""
    import networkx

    result: networkx.MultiDiGraph[str] = networkx.MultiDiGraph()
    for _, text in jgf_pieces(resources, graph, resources.ranks if ranks is None else ranks):
        piece = json.loads(text)["graph"]
        result.add_nodes_from((vertex["id"], vertex["metadata"]) for vertex in piece["nodes"])
        for edge in piece["edges"]:
            metadata = edge["metadata"]
            result.add_edge(edge["source"], edge["target"], metadata["subsystem"], **metadata)
    return result
