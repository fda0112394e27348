"""An instance's resources, asked for once."""

from typing import TYPE_CHECKING

from fluxres.client.blocking import Client
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.setops import union

if TYPE_CHECKING:
    import networkx

    from fluxres.model.graph import Graph


def resource_set(client: Client) -> ResourceSet:
    """Every known rank, up or not, once the base set is complete."""
    pieces = client.stream("resource.discover", {"follow": False})
    return union(decode_r(piece["resources"]) for piece in pieces)


def resource_graph(client: Client, targets: str | None = None) -> "networkx.MultiDiGraph[str]":
    """The graph of all ranks, or of those that an idset or a host list names, with their racks."""
    from fluxres.model.graph import to_networkx

    resources = resource_set(client)
    ranks = None if targets is None else resources.nodes.resolve(targets)
    return to_networkx(resources, compact_graph(client.rpc("resource.graph")), ranks)


def compact_graph(reply: dict[str, object]) -> "Graph | None":
    """From the response of `resource.graph`."""
    from fluxres.model.graph import Graph

    return Graph.from_json(reply["graph"]) if reply["graph"] else None
