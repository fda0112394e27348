"""Where one broker listens, and whom it attaches to. Each way of starting makes one of these."""

import os
from typing import NamedTuple

from fluxres.config.bootstrap import Bootstrap
from fluxres.config.keys import Keys
from fluxres.config.tree import Tree


class Peer(NamedTuple):
    rank: int
    endpoint: str
    key: str = ""  # Its public key; empty on a UNIX socket.


class Endpoints(NamedTuple):
    rank: int
    host: str
    ancestors: tuple[Peer, ...] = ()  # Nearest first.
    bind: str = ""  # Empty for a leaf.
    connect: str = ""  # What others reach `bind` by.
    keys: Keys | None = None
    ipv6: bool = False
    is_system_instance: bool = False  # Its brokers wait for each other without end.
    bind_fd: int = -1  # A socket that listens on `bind` already.
    waits_for_parent: bool = True  # A parent that does not listen may have yet to start.


def local_endpoints(rank: int, host: str, size: int, tree: Tree, rundir: str) -> Endpoints:
    """Rank 0 listens even when it is alone, so that others can join."""

    def endpoint(rank: int) -> str:
        return f"ipc://{os.path.join(rundir, f'tree-{rank}')}"

    parent = tree.parent_of(rank, size)
    bind = endpoint(rank) if rank == 0 or tree.has_children(rank, size) else ""
    return Endpoints(rank, host, (Peer(parent, endpoint(parent)),) if rank else (), bind, bind)


def configured_endpoints(bootstrap: Bootstrap, rank: int) -> Endpoints:
    keys = bootstrap.keys()
    listens = rank in bootstrap.routers or (rank == 0 and bootstrap.has_endpoint(0))
    return Endpoints(
        rank,
        bootstrap.nodes.host_of(rank),
        tuple(
            Peer(above, bootstrap.endpoint(above, "connect"), keys.public if keys else "")
            for above in bootstrap.ancestors(rank)
        ),
        bootstrap.endpoint(rank, "bind") if listens else "",
        bootstrap.endpoint(rank, "connect") if listens else "",
        keys,
        bootstrap.ipv6,
        is_system_instance=True,
    )
