"""What drain, undrain and down share: targets, a reason, and what to do if it is so already."""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import graph_of
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.errors import InputError, quote


def add_order(parser: Parser, force_help: str, update_help: str) -> None:
    parser.add_rest(
        "words",
        "TARGETS [REASON]",
        after=1,
        help="ranks (0-3,7) or hosts (n[0-3]), and then the reason; options go before the reason",
    )
    parser.add_argument("-f", "--force", action="count", default=0, help=force_help)
    parser.add_flag("-u", "--update", help=update_help)
    parser.add_argument(
        "--under",
        metavar="VERTEX",
        help="in place of TARGETS: the nodes under a rack, chassis or PDU of the graph",
    )
    parser.add_json()


def send_order(args: Args, topic: str) -> None:
    if not args.words and args.under is None:
        raise UsageError("TARGETS is needed: name ranks, such as 0-3, or hosts, such as n[0-3]")
    if args.force and args.update:  # No usage error, since Flux exits with 1 for it.
        raise InputError("--force is not allowed with --update: give one of them")
    words = list(args.words)
    with Client() as client:
        if args.under is None:
            targets = words.pop(0)
            while targets.rstrip().endswith(",") and words:  # An unquoted n1, n2.
                targets += words.pop(0)
        else:
            targets = _under(client, args.under)
        mode = "update" if args.update else ("", "overwrite", "force-overwrite")[min(args.force, 2)]
        reply = client.rpc(topic, {"targets": targets, "reason": " ".join(words), "mode": mode})
    if args.json:
        print_json(reply)


def _under(client: Client, vertex: str) -> str:
    from fluxres.model.graph import ranks_under

    graph, nodes = graph_of(client)
    if not (ranks := ranks_under(graph, nodes, vertex)):
        raise InputError(f"no node lies under {quote(vertex)}: see 'fluxres resource list --tree'")
    return str(ranks)
