"""Requests that several commands send to the instance, and how their responses are read."""

import errno
import sys
from typing import TYPE_CHECKING

from fluxres.cli.output import tell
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


def ask(topic: str, payload: Json | None = None, *, rank: int | None = None) -> Json:
    """Connect, send one request, and return its response."""
    with Client() as client:
        return client.rpc(topic, payload, rank=rank)


def ask_history(topic: str, payload: Json) -> Json:
    """Like `ask`, for a question about the past, which may have to wait for the index."""
    with Client() as client, client.stream(topic, payload) as responses:
        return first_response(responses, "rank 0 is indexing the eventlog, which it does once")


def nodes_in(response: Json, ranks_key: str = "ranks") -> Nodes:
    """The nodes that a response or an event's context gives as ranks and a `nodelist`."""
    return Nodes(IdSet.parse(response[ranks_key]), Hostlist.parse(response["nodelist"]))


def brokers(client: Client) -> Nodes:
    return Nodes.numbered(Hostlist.parse(client.attribute("hostlist")))


def rank_of(client: Client, target: str | None) -> int | None:
    """The rank that a --rank flag names. None stands for the client's own broker."""
    if target is None:
        return None
    if len(ranks := brokers(client).resolve(target)) != 1:
        raise InputError(f"{quote(target)} is {name_ranks(ranks)}: name one rank")
    return ranks.first


def graph_in(response: Json) -> "tuple[Graph | None, Nodes]":
    """The graph in a response of `resource.graph`, and the nodes that have not been removed."""
    from fluxres.client.resources import compact_graph

    nodes = Nodes.numbered(Hostlist.parse(response["nodelist"]))
    return compact_graph(response), nodes.select(nodes.ranks - IdSet.parse(response["removed"]))


def first_response(stream: Stream[Json], why_slow: str = _DISCOVERING) -> Json:
    """Wait for a stream's first response. If that is slow, say why on a terminal."""
    try:
        response = stream.next(_SLOW_S if sys.stderr.isatty() else None)
    except TimeoutError:
        tell(why_slow)
        response = stream.next()
    if response is None:
        raise OSError(errno.ENODATA, "the instance shut down before it could answer")
    return response
