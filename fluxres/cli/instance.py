"""What several commands ask an instance."""

import errno
import sys
from typing import TYPE_CHECKING

from fluxres.client import Client, Stream
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.model.graph import Graph

_SLOW_S = 2.0
_DISCOVERING = "waiting for ranks to join, or for hwloc to answer"


def brokers(client: Client) -> Nodes:
    return Nodes.numbered(Hostlist.parse(client.attribute("hostlist")))


def rank_of(client: Client, target: str | None) -> int | None:
    """The one broker that a rank or a host name means. None stays None: the client's own."""
    if target is None:
        return None
    if len(ranks := brokers(client).resolve(target)) != 1:
        raise InputError(f"{quote(target)} is {name_ranks(ranks)}: name one rank")
    return ranks.first


def graph_of(client: Client) -> "tuple[Graph | None, Nodes]":
    from fluxres.client.resources import compact_graph

    reply = client.rpc("resource.graph")
    nodes = Nodes.numbered(Hostlist.parse(reply["nodelist"]))
    return compact_graph(reply), nodes.select(nodes.ranks - IdSet.parse(reply["removed"]))


def first_response(stream: Stream[Json], why_slow: str = _DISCOVERING) -> Json:
    """A terminal is told why the answer is slow to come."""
    try:
        response = stream.next(_SLOW_S if sys.stderr.isatty() else None)
    except TimeoutError:
        print(f"fluxres: {why_slow}", file=sys.stderr)
        response = stream.next()
    if response is None:
        raise OSError(errno.ENODATA, "the instance shut down before it could answer")
    return response
