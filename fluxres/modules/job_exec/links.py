"""How the shells of a job of several nodes reach each other: in the way that their brokers do."""

import os

from fluxres.broker.settings import Settings
from fluxres.model.ports import parse_ports
from fluxres.modules.job_exec.protocol import Watch
from fluxres.shell.plan import LinkPlan


def link_plan(settings: Settings, watch: Watch) -> LinkPlan:
    return _way(settings, watch)._replace(is_loose=watch.is_instance)


def _way(settings: Settings, watch: Watch) -> LinkPlan:
    if endpoints := settings.endpoints:
        own = endpoints.connect if endpoints.connect.startswith("tcp:") else ""
        neighbour = own or next((peer.endpoint for peer in endpoints.ancestors), "")
        if neighbour.startswith("tcp:"):
            ports = settings.site.config.get("tbon", {}).get("shell-ports")
            bind = endpoints.bind if own else ""
            return LinkPlan(
                0, "", neighbour, bind, parse_ports(ports) if ports else (), watch.endpoint
            )
    return LinkPlan(
        socket_path=f"{settings.rundir}/j{os.urandom(5).hex()}", endpoint=watch.endpoint
    )
