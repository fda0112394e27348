"""Where a broker listens when no [bootstrap] table says: `tbon.interface-hint`, as in Flux."""

import ipaddress
import socket

from fluxres.broker.overlay.endpoints import Endpoints
from fluxres.model.errors import InputError, brief, quote

_BACKLOG = 4096
_MEND = (
    "set tbon.interface-hint to default-route, hostname, an interface's name, "
    "or an IPv4 address or network"
)


def listening(endpoints: Endpoints, address: str) -> Endpoints:
    """On a free port of an IPv4 address. An empty address means every interface."""
    try:
        listener = socket.create_server((address, 0), backlog=_BACKLOG)
    except OSError as error:
        place = quote(address or "this machine")
        raise InputError(f"cannot listen on {place}: {error.strerror}: {_MEND}") from None
    listener.setblocking(False)
    port = listener.getsockname()[1]
    return endpoints._replace(
        bind=f"tcp://{address or '*'}:{port}",
        connect=f"tcp://{address or socket.gethostname()}:{port}",
        bind_fd=listener.detach(),
    )


def address_for(hint: str) -> str:
    """The IPv4 address of this machine that a hint names. No hint gives an empty string."""
    if not (hint := hint.strip()):
        return ""
    interfaces = _interfaces()
    if hint.lower() == "default-route":
        addresses = interfaces.get(_default_interface()) or _resolve(socket.gethostname())
    elif hint.lower() == "hostname":
        addresses = _resolve(socket.gethostname())
    elif hint in interfaces:
        addresses = interfaces[hint]
    elif "/" in hint:
        addresses = _within(hint, [address for own in interfaces.values() for address in own])
    else:
        addresses = _resolve(hint)
    for address in filter(_is_local, addresses):
        return address
    choices = ", ".join(f"{name} {own[0]}" for name, own in interfaces.items() if own)
    raise InputError(
        f"{socket.gethostname()} has no IPv4 address for {quote(hint)}, only "
        f"{brief(choices, 200)}: {_MEND}"
    )


def _interfaces() -> dict[str, list[str]]:
    import psutil

    return {
        name: [entry.address for entry in entries if entry.family == socket.AF_INET]
        for name, entries in psutil.net_if_addrs().items()
    }


def _default_interface() -> str:
    """The kernel lists the routes to one destination in order of preference."""
    with open("/proc/net/route") as routes:
        for name, destination, _, _, _, _, _, mask, *_ in map(str.split, routes):
            if destination == mask == "00000000":
                return name
    return ""


def _within(cidr: str, addresses: list[str]) -> list[str]:
    try:
        network = ipaddress.IPv4Network(cidr, strict=False)
    except ValueError:
        return []
    return [address for address in addresses if ipaddress.IPv4Address(address) in network]


def _resolve(name: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(name, None, socket.AF_INET)]
    except (OSError, ValueError):
        return []


def _is_local(address: str) -> bool:
    try:
        socket.create_server((address, 0)).close()
    except OSError:
        return False
    return True
