"""Brokers that a launcher started on several machines exchange names, endpoints and public keys."""

import fcntl
import socket
import struct

from fluxres.broker.launch.pmi import Pmi
from fluxres.broker.wiring import Peer, Wiring
from fluxres.config.keys import Keys
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist

_SIOCGIFADDR = 0x8915
_BACKLOG = 4096


def meet(pmi: Pmi, fanout: int, interface: str) -> tuple[Wiring, Hostlist]:
    """No secret crosses the launcher: each broker makes its own key."""
    rank, size, keys = pmi.rank, pmi.size, Keys.generate()
    pmi.open()
    pmi.put(f"host{rank}", socket.gethostname())
    pmi.put(f"key{rank}", keys.public)
    pmi.barrier()
    if rank == 0:
        pmi.put("hosts", str(Hostlist(pmi.get(f"host{other}") for other in range(size))))
    pmi.barrier()
    hosts = Hostlist.parse(pmi.get("hosts"))
    wiring = Wiring(rank, hosts[rank])
    if rank == 0 or rank * fanout + 1 < size:
        wiring = listening(wiring, interface or ("127.0.0.1" if len(hosts.unique()) == 1 else ""))
        pmi.put(f"endpoint{rank}", wiring.connect)
    pmi.barrier()
    # Any rank below this one may come to attach here, when the routers between have died.
    below = frozenset(pmi.get(f"key{other}") for other in _descendants(rank, size, fanout))
    up = (rank - 1) // fanout
    parent = (Peer(up, pmi.get(f"endpoint{up}"), pmi.get(f"key{up}")),) if rank else ()
    pmi.close()
    return wiring._replace(ancestors=parent, keys=keys._replace(others=below)), hosts


def _descendants(rank: int, size: int, fanout: int) -> list[int]:
    found, level = list[int](), range(rank, rank + 1)
    while level := range(level.start * fanout + 1, min(size, level.stop * fanout + 1)):
        found += level
    return found


def listening(wiring: Wiring, interface: str) -> Wiring:
    """On a free port. `interface` is a name or an IPv4 address, or empty for all of them."""
    try:
        address = _address_of(interface) if interface else ""
        listener = socket.create_server((address, 0), backlog=_BACKLOG)
    except OSError as error:
        raise InputError(
            f"cannot listen on {quote(interface or 'this machine')}: {error.strerror}. "
            "Set tbon.interface-hint to an interface's name or IPv4 address"
        ) from None
    listener.setblocking(False)
    port = listener.getsockname()[1]
    return wiring._replace(
        bind=f"tcp://{address or '*'}:{port}",
        connect=f"tcp://{address or socket.gethostname()}:{port}",
        bind_fd=listener.detach(),
    )


def _address_of(interface: str) -> str:
    if interface not in (name for _, name in socket.if_nameindex()):
        return interface
    with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
        ifreq = fcntl.ioctl(any_socket, _SIOCGIFADDR, struct.pack("256s", interface.encode()))
    return socket.inet_ntoa(ifreq[20:24])
