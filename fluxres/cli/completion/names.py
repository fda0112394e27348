"""Names that only the running instance knows. Without a quick answer there are none."""

import errno
import itertools
import signal
from collections.abc import Iterable
from typing import NoReturn

from fluxres.client import Client
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

PATIENCE_S = 1.5

_MAX_NAMES = 200_000


def ask(command: str, kinds: set[str], plain: list[str]) -> list[str]:
    """`kinds` are the words of an argument's metavar, and `plain` the arguments before it."""
    source = next((source for kind, source in _SOURCES.items() if kind in kinds), None)
    if source is None or command.startswith("R "):  # Those name the hosts of a file.
        return []
    signal.signal(signal.SIGALRM, _give_up)  # It also ends a wait to connect.
    signal.setitimer(signal.ITIMER_REAL, PATIENCE_S)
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
    nodes = Nodes(IdSet.parse(summary["ranks"]), Hostlist.parse(summary["nodelist"]))
    if command == "resource undrain":
        return nodes.hosts_of(IdSet.union_of(map(IdSet.parse, summary["drained_by"].values())))
    return nodes.hosts


def _vertices(client: Client, command: str, plain: list[str]) -> Iterable[str]:
    from fluxres.client.resources import compact_graph

    graph = compact_graph(client.rpc("resource.graph"))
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
