"""Asks the running instance for the names of its hosts, racks, pools and items."""

import errno
import itertools
import signal
from collections.abc import Iterable
from typing import NoReturn

from fluxres.cli.instance import graph_in, nodes_in
from fluxres.client import Client
from fluxres.model.idset import IdSet

TIMEOUT_S = 1.5

_MAX_NAMES = 200_000


def names_for(command: str, kinds: set[str], plain: list[str]) -> list[str]:
    """The names that fit an argument. There are none if the instance does not answer in time.

    `kinds` are the words of the argument's metavar, and `plain` are the arguments before it.
    """
    source = next((source for kind, source in _SOURCES.items() if kind in kinds), None)
    if source is None or command.startswith("R "):  # The R tools take the hosts of a file.
        return []
    signal.signal(signal.SIGALRM, _give_up)  # A signal also interrupts the wait to connect.
    signal.setitimer(signal.ITIMER_REAL, TIMEOUT_S)
    try:
        with Client() as client:
            return list(itertools.islice(source(client, command, plain), _MAX_NAMES))
    except OSError:
        return []
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _give_up(*_: object) -> NoReturn:
    raise OSError(errno.ETIME, "no answer")


def _hosts(client: Client, command: str, plain: list[str]) -> Iterable[str]:
    summary = client.rpc("resource.summary")
    nodes = nodes_in(summary)
    if command == "resource undrain":
        return nodes.hosts_of(IdSet.union_of(map(IdSet.parse, summary["drained_by"].values())))
    return nodes.hosts


def _vertices(client: Client, command: str, plain: list[str]) -> Iterable[str]:
    graph, _ = graph_in(client.rpc("resource.graph"))
    if graph is None:
        return ()
    above = graph.ancestry([end for one, _ in graph.placements for end in one.neighbours], set())
    return (graph.vertices[index].name for index in above)


def _pools(client: Client, command: str, plain: list[str]) -> Iterable[str]:
    return list(client.rpc("resource.summary")["pools"])


def _items(client: Client, command: str, plain: list[str]) -> Iterable[str]:
    pool = client.rpc("resource.summary")["pools"].get(plain[0] if plain else "", {})
    return list(pool.get("drained" if command == "pool undrain" else "items", ()))


_SOURCES = {
    "TARGET": _hosts,
    "TARGETS": _hosts,
    "HOSTS": _hosts,
    "VERTEX": _vertices,
    "POOL": _pools,
    "ITEM": _items,
    "ITEMS": _items,
}
