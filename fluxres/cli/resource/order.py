"""What admins' orders share: targets, a reason, who asks, and what to do if it is so already."""

import errno
import os
import time
from functools import partial

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.cli.instance import first_response, graph_of
from fluxres.cli.output import print_json, warn
from fluxres.cli.resource import slips
from fluxres.cli.resource.impact import show_impact
from fluxres.client import Client
from fluxres.model.duration import parse_span
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import parse_time
from fluxres.wire.message import Json

LATE_S = 120.0  # How far behind a time may lie that was typed as "now", or as the present minute.
_NEWER_KEYS = ("deadline", "duration", "only", "overrule")
_TOO_OLD = "rank 0 knows no dry runs, timers or --only: upgrade fluxres there"

moment = typed(lambda text: parse_time(text, time.time(), ahead=True))
span = typed(parse_span)


def add_targets(parser: Parser) -> None:
    parser.add_rest(
        "words",
        "TARGETS [REASON]",
        after=1,
        help="ranks (0-3,7) or hosts (n[0-3]), and then the reason",
    )
    parser.add_argument(
        "--under",
        action="append",
        metavar="VERTEX",
        help="in place of TARGETS: the nodes under these racks, chassis or PDUs of the graph",
    )
    parser.add_flag("--dry-run", help="say which nodes and jobs it would touch, and change nothing")
    parser.add_json()
    slips.guard_reason(parser)


def add_items(parser: Parser) -> None:
    parser.add_rest(
        "words",
        "POOL ITEMS [REASON]",
        after=2,
        help="a pool, its items (b1,b2), and then the reason",
    )
    parser.add_flag("--dry-run", help="check it, and change nothing")
    parser.add_json()
    slips.guard_reason(parser)


def add_modes(parser: Parser, force_help: str, update_help: str) -> None:
    parser.add_argument("-f", "--force", action="count", default=0, help=force_help)
    parser.add_flag("-u", "--update", help=update_help)


def add_for(parser: Parser) -> None:
    parser.add_argument(
        "--for", dest="duration", type=span, metavar="TIME", help="lift it after TIME, such as 30m"
    )


def who() -> Json:
    """Only the owner may give orders, so under sudo the user id does not tell admins apart."""
    return {"by": name} if (name := os.environ.get("SUDO_USER")) else {}


def terms_of(args: Args) -> Json:
    if args.force and args.update:  # No usage error, since Flux exits with 1 for it.
        raise InputError("--force is not allowed with --update: give one of them")
    mode = "update" if args.update else ("", "overwrite", "force-overwrite")[min(args.force, 2)]
    return {"mode": mode, "duration": getattr(args, "duration", None)} | who()


def check_targets(args: Args) -> None:
    if not args.words and args.under is None:
        raise UsageError("TARGETS is needed: name ranks, such as 0-3, or hosts, such as n[0-3]")


def targets_of(client: Client, args: Args) -> Json:
    if args.under:
        return _under(client, args)
    targets, reason = _list_and_reason(args.words)
    slips.refuse_slips(args, reason, targets, slips.host_finder(client))
    return {"targets": targets, "reason": " ".join(reason)}


def _list_and_reason(words: list[str]) -> tuple[str, list[str]]:
    listed, *rest = words
    while listed.rstrip().endswith(",") and rest:  # An unquoted n1, n2.
        listed += rest.pop(0)
    return listed, rest


def send_item_order(args: Args, verb: str, **more: str | None) -> None:
    if len(args.words) < 2:
        raise UsageError("POOL and ITEMS are needed, such as: board b1,b2")
    listed, reason = _list_and_reason(args.words[1:])
    request = {"pool": args.words[0], "items": listed.replace(",", " ").split()} | terms_of(args)
    with Client() as client:
        reply = _on_items(client, args, verb, request | more | {"reason": " ".join(reason)}, reason)
    if args.json:
        print_json(reply)


def send_order(args: Args, verb: str, **more: float | str | bool | None) -> None:
    check_targets(args)
    if getattr(args, "wait", False) and not args.force and len(args.words) == (args.under is None):
        args.update = True  # With no reason to give, it only takes the waiting up again.
    terms = terms_of(args) | more
    with Client() as client:
        request: Json = targets_of(client, args) | terms
        try:
            reply = on_nodes(client, args, verb, request)
        except OSError as error:
            if error.errno != errno.EINVAL or not (items := _items(client, request["targets"])):
                raise
            reply = _on_items(client, args, verb, request | items, _list_and_reason(args.words)[1])
    _tell_of_held(reply.get("held", []), is_asked_for=request.get("only") is not None)
    if args.json:
        print_json(reply)


def _tell_of_held(held: list[Json], *, is_asked_for: bool) -> None:
    """The nodes that an undrain has left drained. With --only, that is what the admin asked for."""
    for one in held:
        warn(f"{brief(one['nodelist'], 200)} stays out: {one['why']}")
    if held and not is_asked_for:
        ranks = IdSet.union_of(IdSet.parse(one["ranks"]) for one in held)
        warn(f"to overrule that, run 'fluxres resource undrain --overrule {ranks}'")


def on_nodes(client: Client, args: Args, verb: str, request: Json) -> Json:
    topic, waits = f"resource.{verb}", getattr(args, "wait", False)
    if args.dry_run or waits or any(request.get(key) is not None for key in _NEWER_KEYS):
        _refuse_older_rank_0(client)
    if not (args.dry_run or waits):
        return client.rpc(topic, request)
    nodes = client.rpc(topic, request | {"dry_run": True})
    if args.dry_run:
        after_s = 0 if verb in ("down", "remove") else request.get("deadline")
        stop = None if after_s is None else time.time() + after_s
        return show_impact(client, f"would {verb}", nodes, stop, is_quiet=args.json)
    from fluxres.cli.resource.waiting import wait_until_empty

    reply = client.rpc(topic, request | {"targets": nodes["ranks"]})
    wait_until_empty(nodes["ranks"], nodes["nodelist"])
    return reply


def _refuse_older_rank_0(client: Client) -> None:
    """In the middle of an upgrade. It would ignore the keys that it does not know."""
    try:
        client.rpc("resource.maintenance-list")
    except OSError as error:
        if error.errno == errno.ENOSYS and client.rpc("resource.ping", rank=0):
            raise InputError(_TOO_OLD) from None
        raise


def _items(client: Client, targets: str) -> Json | None:
    """What is no host may be POOL:ITEM,ITEM, or items that only one pool has."""
    pool, _, listed = targets.rpartition(":")
    items = listed.replace(",", " ").split()
    try:
        pools = _pools(client)
    except OSError:  # The fault of the targets as hosts is the one to tell.
        return None
    named = {item.lower() for item in items}
    having = [
        name
        for name, supply in pools.items()
        if name.lower() == pool.strip().lower()
        or (not pool and named and named <= {item.lower() for item in supply.get("items", ())})
    ]
    if len(having) > 1:
        raise InputError(f"the pools {', '.join(having)} all have {quote(listed)}: write POOL:ITEM")
    return {"pool": having[0], "items": items} if having else None


def _pools(client: Client) -> Json:
    with client.stream("resource.pools") as stream:
        return dict(first_response(stream)["pools"])


def _on_items(client: Client, args: Args, verb: str, request: Json, reason: list[str]) -> Json:
    if verb == "down" or getattr(args, "wait", False):
        raise InputError(
            f"{'down' if verb == 'down' else '--wait'} is for nodes: drain the item, and see who "
            "holds it with 'fluxres pool list'"
        )
    if reason:
        pools = {name.lower(): supply for name, supply in _pools(client).items()}
        items = pools.get(request["pool"].strip().lower(), {}).get("items", ())
        slips.refuse_slips(args, reason, ",".join(request["items"]), slips.item_finder(items))
    reply = client.rpc(f"resource.pool-{verb}", request | {"dry_run": args.dry_run})
    if args.dry_run and not args.json:
        print(f"would {verb} {quote(','.join(request['items']))} of pool {request['pool']}")
    return reply


def _under(client: Client, args: Args) -> Json:
    from fluxres.model.graph import ranks_under

    vertices, reason = args.under, args.words
    find = partial(ranks_under, *graph_of(client))
    found = {vertex: find(vertex) for vertex in vertices}
    if bare := [vertex for vertex, ranks in found.items() if not ranks]:
        raise InputError(f"no node lies under {quote(bare[0])}: see 'fluxres resource list --tree'")
    slips.refuse_slips(args, reason, ",".join(vertices), find)
    return {"targets": str(IdSet.union_of(found.values())), "reason": " ".join(reason)}
