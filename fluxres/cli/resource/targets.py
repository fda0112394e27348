"""The arguments TARGETS [REASON], --under and -q, which name the nodes that a command changes."""

from functools import partial

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import graph_in
from fluxres.cli.resource.groups import add_groups, names_groups, nodes_of_groups
from fluxres.cli.resource.reason import allow_late_flags, check_reason, host_finder, names_targets
from fluxres.client import Client
from fluxres.model.errors import quote

LATE_S = 120.0  # A time typed as "now", or as the present minute, may lie this far in the past.


def add_targets(parser: Parser) -> None:
    add_words(parser)
    parser.add_flag("--dry-run", help="say which nodes and jobs it would touch, and change nothing")
    parser.add_json()


def add_words(parser: Parser) -> None:
    help = "ranks (0-3,7) or hosts (n[0-3]), unless --under or -q names them; then the reason"
    parser.add_rest("words", "TARGETS [REASON]", after=1, help=help)
    add_groups(parser)
    allow_late_flags(parser)


def require_targets(args: Args) -> None:
    if not (args.words or names_groups(args)):
        raise UsageError("TARGETS is needed: name ranks, such as 0-3, or hosts, such as n[0-3]")


def split_reason(words: list[str]) -> tuple[str, list[str]]:
    """The list of targets, and the words of the reason. An unquoted `n1, n2` is one list."""
    listed, *rest = words
    while listed.rstrip().endswith(",") and rest:
        listed += rest.pop(0)
    return listed, rest


def targets_and_reason(client: Client, args: Args) -> dict[str, str]:
    """The `targets` and `reason` keys of a request."""
    if not names_groups(args):
        targets, reason = split_reason(args.words)
        check_reason(args, reason, targets, host_finder(client))
        return {"targets": targets, "reason": " ".join(reason)}
    ranks = nodes_of_groups(client, args).ranks
    if args.under:
        from fluxres.model.graph import ranks_under

        find = partial(ranks_under, *graph_in(client.rpc("resource.graph")))
        check_reason(args, args.words, ",".join(args.under), find)
    elif args.words and not args.is_verbatim and names_targets(host_finder(client), args.words[0]):
        mend = "leave out -q to name nodes, or put -- before the reason"
        raise UsageError(f"-q names the nodes, so {quote(args.words[0])} would be a reason: {mend}")
    return {"targets": str(ranks), "reason": " ".join(args.words)}
