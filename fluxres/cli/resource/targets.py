"""The arguments TARGETS [REASON] and --under, with which a command names the nodes to change."""

from functools import partial

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import graph_in
from fluxres.cli.resource.reason import allow_late_flags, check_reason, host_finder
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet

LATE_S = 120.0  # A time typed as "now", or as the present minute, may lie this far in the past.


def add_targets(parser: Parser) -> None:
    help = "ranks (0-3,7) or hosts (n[0-3]), and then the reason"
    parser.add_rest("words", "TARGETS [REASON]", after=1, help=help)
    help = "in place of TARGETS: the nodes under these racks, chassis or PDUs of the graph"
    parser.add("--under VERTEX", help, action="append")
    parser.add_flag("--dry-run", help="say which nodes and jobs it would touch, and change nothing")
    parser.add_json()
    allow_late_flags(parser)


def require_targets(args: Args) -> None:
    if not args.words and args.under is None:
        raise UsageError("TARGETS is needed: name ranks, such as 0-3, or hosts, such as n[0-3]")


def split_reason(words: list[str]) -> tuple[str, list[str]]:
    """The list of targets, and the words of the reason. An unquoted `n1, n2` is one list."""
    listed, *rest = words
    while listed.rstrip().endswith(",") and rest:
        listed += rest.pop(0)
    return listed, rest


def targets_and_reason(client: Client, args: Args) -> dict[str, str]:
    """The `targets` and `reason` keys of a request."""
    if not args.under:
        targets, reason = split_reason(args.words)
        check_reason(args, reason, targets, host_finder(client))
        return {"targets": targets, "reason": " ".join(reason)}
    from fluxres.model.graph import ranks_under

    find = partial(ranks_under, *graph_in(client.rpc("resource.graph")))
    found = {vertex: find(vertex) for vertex in args.under}
    if bare := [vertex for vertex, ranks in found.items() if not ranks]:
        raise InputError(f"no node lies under {quote(bare[0])}: see 'fluxres resource list --tree'")
    check_reason(args, args.words, ",".join(args.under), find)
    return {"targets": str(IdSet.union_of(found.values())), "reason": " ".join(args.words)}
