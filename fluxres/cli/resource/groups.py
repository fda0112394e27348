"""The flags --under and --queue, with which any command names a part of the cluster."""

import errno
from typing import TYPE_CHECKING

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


def add_groups(parser: Parser) -> None:
    if "--under" in parser.flags:  # `drain` has them for its targets, and for its listing.
        return
    help = "the nodes under these racks, chassis, switches or power feeds"
    parser.add("--under VERTEX", help, action="append")
    parser.add(
        "-q --queue QUEUE,...",
        "the nodes of these queues; with --under, those that are in both",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
    )


def names_groups(args: Args) -> bool:
    return bool(args.under or args.queue)


def nodes_of_groups(client: Client, args: Args, *, removed: bool = False) -> Nodes:
    """The nodes that the flags name. With `removed`, those of them that were removed."""
    graph, nodes, gone = _graph(client)
    nodes = nodes if removed else nodes.select(nodes.ranks - gone)
    ranks = under(graph, nodes, args.under) if args.under else nodes.ranks
    if args.queue:
        from fluxres.cli.resource.snapshot import Snapshot
        from fluxres.config.queues import Queues

        queues, every = Queues(config_of(client)), Snapshot.fetch(client, with_drains=False).every
        ranks &= IdSet.union_of(queues.ranks(name, every) for name in args.queue)
    if not (ranks := ranks & gone if removed else ranks):
        named = " and ".join(quote(",".join(names)) for names in (args.under, args.queue) if names)
        raise InputError(
            f"no {'removed ' * removed}node is in {named}: see 'fluxres resource list'"
        )
    return nodes.select(ranks)


def ask_targets(args: Args, typed: str | None = None, *, is_needed: bool = False) -> str | None:
    """The targets that were `typed`, or those of the flags. With both, the nodes in both."""
    if not names_groups(args):
        if is_needed and not typed:
            raise UsageError("TARGETS is needed: name ranks or hosts, or give --under or --queue")
        return typed
    with Client() as client:
        nodes = nodes_of_groups(client, args)
        if typed and not (nodes := nodes.select(_graph(client)[1].resolve(typed))).ranks:
            raise InputError(f"none of {quote(typed)} is in those groups: leave out one of the two")
    return str(nodes.ranks)


def ask_ranks(args: Args) -> IdSet | None:
    """The ranks that the flags name. None if neither flag was given."""
    return None if (targets := ask_targets(args)) is None else IdSet.parse(targets)


def ranks_under_flag(client: Client, names: list[str]) -> IdSet:
    graph, nodes, _ = _graph(client)
    return under(graph, nodes, names)


def under(graph: "Graph | None", nodes: Nodes, names: list[str]) -> IdSet:
    from fluxres.model.graph import ranks_under

    found = {name: ranks_under(graph, nodes, name) for name in names}
    if bare := [name for name, ranks in found.items() if not ranks]:
        raise InputError(f"no node lies under {quote(bare[0])}: see 'fluxres resource list --tree'")
    return IdSet.union_of(found.values())


def config_of(client: Client) -> Json:
    try:
        return client.rpc("config.get")
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EPERM):
            raise
        return {}


def _graph(client: Client) -> "tuple[Graph | None, Nodes, IdSet]":
    """The graph, every node that has a rank, and the ranks that are removed."""
    from fluxres.client.resources import compact_graph

    response = client.rpc("resource.graph")
    nodes = Nodes.numbered(Hostlist.parse(response["nodelist"]))
    return compact_graph(response), nodes, IdSet.parse(response["removed"])
