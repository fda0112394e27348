"""What a child instance takes over from its parent, whether `alloc` or `batch` starts it."""

import contextlib
import socket
from urllib.parse import urlsplit

from fluxres.client.jobs.connection import JobClient
from fluxres.config.site import Site
from fluxres.model.resources import ResourceSet


def with_parents_graph(site: Site, client: JobClient, grant: ResourceSet) -> Site:
    """R's `scheduling` key goes with an allocation (RFC 20): the graph, or a scheduler's own data.

    A graph knows hosts by name, and only the parts above the instance's own hosts are ever shown.
    """
    given = site.merged.given
    if site.graph is not None or given.scheduling is not None:
        return site
    if (reply := client.insist("resource.graph"))["graph"]:
        from fluxres.client.resources import compact_graph

        return site._replace(graph=compact_graph(reply))
    query = {"ranks": str(grant.ranks.first), "follow": False, "eager": True}
    for piece in client.responses("resource.discover", query):
        if (scheduling := piece.get("resources", {}).get("scheduling")) is not None:
            merged = site.merged._replace(given=given._replace(scheduling=scheduling))
            return site._replace(merged=merged)
    return site


def enclosing_variables(job_id: int) -> dict[str, str]:
    return {f"{prefix}_ENCLOSING_ID": str(job_id) for prefix in ("FLUXRES", "FLUX")}


def address_toward_parent(client: JobClient) -> str:
    """The nodes reach the parent's rank 0, so they reach this machine on the way to it."""
    with contextlib.suppress(OSError):
        endpoint = urlsplit(client.insist("overlay.invite", rank=0)["endpoint"])
        if endpoint.scheme != "tcp":
            return "127.0.0.1"
        family = socket.AF_INET6 if "[" in endpoint.netloc else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect((endpoint.hostname, endpoint.port))  # This sends nothing.
            return str(route.getsockname()[0])
    return ""
