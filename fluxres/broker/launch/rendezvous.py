"""Brokers that a launcher started on several machines exchange names, endpoints and public keys."""

import socket
from typing import Protocol

from fluxres.broker.launch.interface import address_for, listening
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.config.keys import Keys
from fluxres.config.tree import Tree
from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist


class Launcher(Protocol):
    """What PMI-1 and PMIx both offer. What one rank puts, the others can get after a barrier."""

    rank: int
    size: int

    def open(self) -> None: ...

    def put(self, key: str, value: str) -> None: ...

    def get(self, key: str, rank: int) -> str: ...

    def barrier(self) -> None: ...

    def close(self) -> None: ...


def meet(pmi: Launcher, tree: Tree, interface_hint: str) -> tuple[Endpoints, Hostlist]:
    """No secret crosses the launcher: each broker makes its own key."""
    rank, size, keys = pmi.rank, pmi.size, Keys.generate()
    listens = rank == 0 or tree.has_children(rank, size)
    address = fault = ""
    try:
        address = address_for(interface_hint) if listens else ""
    except InputError as error:
        fault = str(error)
    pmi.open()
    pmi.put(f"key{rank}", keys.public)
    hosts = _gather_hosts(pmi, fault)
    # Each parent listens before the barrier.
    endpoints = Endpoints(rank, hosts[rank], waits_for_parent=False)
    if listens:
        endpoints = listening(
            endpoints, address or ("127.0.0.1" if len(hosts.unique()) == 1 else "")
        )
        pmi.put(f"endpoint{rank}", endpoints.connect)
    pmi.barrier()
    # Any rank below this one may come to attach here, when the routers between have died.
    below = frozenset(pmi.get(f"key{other}", other) for other in tree.descendants(rank, size))
    up = tree.parent_of(rank, size)
    parent = (Peer(up, pmi.get(f"endpoint{up}", up), pmi.get(f"key{up}", up)),) if rank else ()
    pmi.close()
    return endpoints._replace(ancestors=parent, keys=keys._replace(others=below)), hosts


def _gather_hosts(pmi: Launcher, fault: str) -> Hostlist:
    """Every rank's host. If one rank has a fault, all raise it, so that none waits for that one."""
    pmi.put(f"host{pmi.rank}", f"{socket.gethostname()}\n{fault}")
    pmi.barrier()
    if pmi.rank == 0:
        entries = [pmi.get(f"host{rank}", rank).partition("\n") for rank in range(pmi.size)]
        fault = next((fault for _, _, fault in entries if fault), "")
        pmi.put("hosts", f"{Hostlist(host for host, _, _ in entries)}\n{fault}")
    pmi.barrier()
    hosts, _, fault = pmi.get("hosts", 0).partition("\n")
    if fault:
        pmi.close()
        raise InputError(fault)
    return Hostlist.parse(hosts)
