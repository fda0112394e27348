"""A nested instance in a cluster: rank 0 runs where `alloc` was typed, and has no resources.

The allocation's nodes are ranks 1 and up. Each runs this file as its task, with an invitation in
its environment, and attaches to rank 0 over tcp, with a key that lasts as long as the instance.
The nodes of `fluxres grow` come in the same way.
"""

import json
import os
import socket
import sys
from collections.abc import Sequence

from fluxres.broker.launch.interface import address_for, listening
from fluxres.broker.launch.standalone import run_standalone
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.settings import Parent, Settings
from fluxres.cli import start
from fluxres.cli.batch.child import address_toward_parent
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.submit import signing_if_asked
from fluxres.config.keys import Keys
from fluxres.config.site import site_of
from fluxres.config.table import load_config
from fluxres.config.tree import CUSTOM, tree_of
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY
from fluxres.model.resources import ResourceSet
from fluxres.modules.parent.resizing import INVITATION


def launch_brokers(
    client: JobClient, conf: Sequence[str], grant: ResourceSet, parent: Parent, level: int
) -> Settings:
    """Start the other ranks, which wait for rank 0. Returns the settings to start that with."""
    config, keys, name = load_config(None, conf), Keys.generate(), f"{socket.gethostname()}-alloc"
    hosts = Hostlist.join([Hostlist([name]), grant.hosts])
    site = site_of(config, size=len(hosts), hosts=hosts, parent=grant, only_rank=0)
    if tree_of(config, CUSTOM).routers(len(hosts)) != CUSTOM.routers(len(hosts)):
        raise config.fault("tbon.topo", "an allocation's nodes attach to its rank 0: leave it out")
    address = address_for(config.get("tbon.interface-hint", "")) or address_toward_parent(client)
    endpoints = listening(Endpoints(0, name, keys=keys), address)
    invitation = [endpoints.connect, keys[:2], str(hosts), config.table, level, 1]
    request = {
        "id": parent.job,
        "command": [sys.executable, "-P", "-m", __name__],
        "environment": {**os.environ, INVITATION: json.dumps(invitation)},
    }
    system = {"cwd": "/", "environment": request["environment"]}
    jobspec = {"tasks": [{"command": request["command"]}], "attributes": {"system": system}}
    signing_if_asked(client.broker, "job-manager.launch", request, jobspec)
    parent = parent._replace(first=1)
    return Settings(
        site, len(hosts), CUSTOM, len(hosts), endpoints=endpoints, parent=parent, level=level
    )


def _serve() -> None:
    endpoint, pair, hostlist, table, level, first = json.loads(os.environ.pop(INVITATION))
    rank, hosts = first + int(os.environ["FLUXRES_TASK_RANK"]), Hostlist.parse(hostlist)
    keys = pair and Keys(*pair)
    site = site_of(load_config(None, (), table), size=len(hosts), hosts=hosts, only_rank=rank)
    endpoints = Endpoints(
        rank, hosts[rank], (Peer(0, endpoint, keys.public if keys else ""),), keys=keys
    )
    parent = Parent(os.environ["FLUXRES_URI"], 0, EMPTY)  # Only to ask which CPUs its cores are.
    settings = Settings(
        site, len(hosts), CUSTOM, 1, endpoints=endpoints, parent=parent, level=level
    )
    run_standalone(start.completed(settings, None))


if __name__ == "__main__":
    _serve()
