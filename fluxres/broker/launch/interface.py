"""Where a broker listens when no [bootstrap] table says: `tbon.interface-hint`, as in Flux."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterable

from fluxres.broker.overlay.endpoints import Endpoints
from fluxres.model.errors import InputError, brief, quote

_BACKLOG = 4096
_MEND = (
    "set tbon.interface-hint to default-route, hostname, an interface's name, "
    "or an IP address or network"
)


def listening(endpoints: Endpoints, address: str) -> Endpoints:
    """On a free port of an address. An empty one means every interface, under the host's name."""
    address = address or _address_without_ipv4()
    try:
        listener = _listen(address)
    except OSError as error:
        place = quote(address or "this machine")
        raise InputError(f"cannot listen on {place}: {error.strerror}: {_MEND}") from None
    listener.setblocking(False)
    port, address = listener.getsockname()[1], f"[{address}]" if ":" in address else address
    return endpoints._replace(
        bind=f"tcp://{address or '*'}:{port}",
        connect=f"tcp://{address or socket.gethostname()}:{port}",
        bind_fd=listener.detach(),
    )


def _listen(address: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, 0), family=family, backlog=_BACKLOG)


def _address_without_ipv4() -> str:
    """An IPv6 address, if other machines could not reach this one by its name over IPv4."""
    named = _outward(_resolve(socket.gethostname()))
    interfaces = {} if named else _interfaces()
    own = named or _outward(address for each in interfaces.values() for address in each)
    if not own or any(":" not in address for address in own):
        return ""
    return (named or interfaces.get(_default_interface()) or own)[0]


def _outward(addresses: Iterable[str]) -> list[str]:
    return [address for address in addresses if not ipaddress.ip_address(address).is_loopback]


def address_for(hint: str) -> str:
    """The address of this machine that a hint names, IPv4 first. No hint gives an empty string."""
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
        addresses = _resolve(hint.strip("[]"))
    for address in filter(_is_local, addresses):
        return address
    choices = ", ".join(f"{name} {own[0]}" for name, own in interfaces.items() if own)
    raise InputError(
        f"{socket.gethostname()} has no address for {quote(hint)}, only "
        f"{brief(choices, 200)}: {_MEND}"
    )


def _interfaces() -> dict[str, list[str]]:
    import psutil

    return {
        name: _usable((entry.family, entry.address) for entry in entries)
        for name, entries in psutil.net_if_addrs().items()
    }


def _usable(addresses: Iterable[tuple[int, str]]) -> list[str]:
    """IPv4 comes first. A link-local IPv6 address would mean nothing on another machine."""
    return [
        address
        for family, address in sorted(addresses, key=lambda entry: entry[0])
        if family == socket.AF_INET
        or (family == socket.AF_INET6 and not ipaddress.ip_address(address).is_link_local)
    ]


def _default_interface() -> str:
    """The kernel lists the routes to one destination in order of preference."""
    with open("/proc/net/route") as routes:
        for name, destination, _, _, _, _, _, mask, *_ in map(str.split, routes):
            if destination == mask == "00000000":
                return name
    with contextlib.suppress(FileNotFoundError), open("/proc/net/ipv6_route") as routes:
        for _, prefix_length, *_, name in map(str.split, routes):
            if prefix_length == "00" and name != "lo":
                return name
    return ""


def _within(cidr: str, addresses: list[str]) -> list[str]:
    try:
        network = ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return []
    return [address for address in addresses if ipaddress.ip_address(address) in network]


def _resolve(name: str) -> list[str]:
    try:
        return _usable((entry[0], str(entry[4][0])) for entry in socket.getaddrinfo(name, None))
    except (OSError, ValueError):
        return []


def _is_local(address: str) -> bool:
    try:
        _listen(address).close()
    except OSError:
        return False
    return True
