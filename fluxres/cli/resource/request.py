"""Sends the requests that drain, undrain, put down or remove nodes, or drain a pool's items."""

import errno
import time

from fluxres.cli.arguments import Args, Parser, UsageError, span
from fluxres.cli.instance import first_response, nodes_in
from fluxres.cli.output import print_json, tell
from fluxres.cli.resource.groups import names_groups
from fluxres.cli.resource.impact import show_impact
from fluxres.cli.resource.reason import allow_late_flags, check_reason, item_finder
from fluxres.cli.resource.targets import require_targets, split_reason, targets_and_reason
from fluxres.cli.users import sudo_user
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet
from fluxres.wire.message import Json


def add_items(parser: Parser) -> None:
    help = "a pool, its items (b1,b2), and then the reason"
    parser.add_rest("words", "POOL ITEMS [REASON]", after=2, help=help)
    parser.add_flag("--dry-run", help="check it, and change nothing")
    parser.add_json()
    allow_late_flags(parser)


def add_modes(parser: Parser, force_help: str, update_help: str) -> None:
    """Add the flags that say what to do with a target which is in that state already."""
    parser.add_argument("-f", "--force", action="count", default=0, help=force_help)
    parser.add_flag("-u", "--update", help=update_help)
    parser.set_defaults(wait=False, duration=None)  # For the commands without --wait or --for.


def add_for(parser: Parser) -> None:
    parser.add("--for TIME", "lift it after TIME, such as 30m", dest="duration", type=span)


def _common_keys(args: Args) -> Json:
    if args.force and args.update:  # This is no UsageError, because Flux exits with 1 for it.
        raise InputError("--force is not allowed with --update: give one of them")
    mode = "update" if args.update else ("", "overwrite", "force-overwrite")[min(args.force, 2)]
    return {"mode": mode, "duration": args.duration} | sudo_user()


def change_targets(args: Args, verb: str, **more: object) -> Json:
    """Send `resource.VERB` for TARGETS. Targets that are no hosts are tried as a pool's items."""
    require_targets(args)
    has_reason = len(args.words) > (not names_groups(args))
    if args.wait and not (args.force or has_reason):
        args.update = True  # The admin may only be taking up the wait for an earlier drain.
    keys = _common_keys(args) | more
    with Client() as client:
        request: Json = targets_and_reason(client, args) | keys
        if verb == "undrain" and request["targets"].strip().lower() == "all":
            request |= _all_drained(client)
            if not request["targets"]:
                tell("no node is drained")
                return {}
        try:
            return change_nodes(client, args, verb, request)
        except OSError as error:
            if error.errno != errno.EINVAL or not (items := _as_items(client, request["targets"])):
                raise
            return _change_items(client, args, verb, request | items, split_reason(args.words)[1])


def _all_drained(client: Client) -> Json:
    """The keys that `undrain all` stands for. A host of that name comes first."""
    if "all" in nodes_in(client.rpc("resource.summary")).hosts:
        return {}
    ranks = IdSet.union_of(map(IdSet.parse, client.rpc("resource.status")["drain"]))
    return {"targets": str(ranks), "mode": "overwrite"}


def change_pool_items(args: Args, verb: str, **more: object) -> None:
    """Send `resource.pool-VERB` for POOL ITEMS."""
    if len(args.words) < 2:
        raise UsageError("POOL and ITEMS are needed, such as: board b1,b2")
    listed, reason = split_reason(args.words[1:])
    items = listed.replace(",", " ").split()
    request = {"pool": args.words[0], "items": items, "reason": " ".join(reason)}
    request |= _common_keys(args) | more
    with Client() as client:
        reply = _change_items(client, args, verb, request, reason)
    if args.json:
        print_json(reply)


def change_nodes(client: Client, args: Args, verb: str, request: Json) -> Json:
    """Send the request, with what --dry-run and --wait add to it."""
    topic = f"resource.{verb}"
    if not (args.dry_run or args.wait):
        return client.rpc(topic, request)
    nodes = client.rpc(topic, request | {"dry_run": True})  # This resolves the targets to ranks.
    if args.dry_run:
        after_s = 0 if verb in ("down", "remove") else request.get("deadline")
        stop = None if after_s is None else time.time() + after_s
        return show_impact(client, f"would {verb}", nodes, stop, is_quiet=args.json)
    from fluxres.cli.resource.waiting import wait_until_empty

    reply = client.rpc(topic, request | {"targets": nodes["ranks"]})
    wait_until_empty(nodes["ranks"], nodes["nodelist"])
    return reply


def _as_items(client: Client, targets: str) -> Json | None:
    """Read `targets` as POOL:ITEM,ITEM, or as items that only one pool has."""
    pool, _, listed = targets.rpartition(":")
    items = listed.replace(",", " ").split()
    try:
        pools = _items_by_pool(client)
    except OSError:  # The caller then reports why the targets are no hosts.
        return None
    named = {item.lower() for item in items}
    having = [
        name
        for name, known in pools.items()
        if name.lower() == pool.strip().lower()
        or (not pool and named and named <= set(map(str.lower, known)))
    ]
    if len(having) > 1:
        raise InputError(f"the pools {', '.join(having)} all have {quote(listed)}: write POOL:ITEM")
    return {"pool": having[0], "items": items} if having else None


def _items_by_pool(client: Client) -> dict[str, list[str]]:
    with client.stream("resource.pools") as stream:
        pools = first_response(stream)["pools"]
    return {name: supply.get("items", []) for name, supply in pools.items()}


def _change_items(client: Client, args: Args, verb: str, request: Json, reason: list[str]) -> Json:
    if verb == "down" or args.wait:
        raise InputError(
            f"{'down' if verb == 'down' else '--wait'} is for nodes: drain the item, and see who "
            "holds it with 'fluxres pool list'"
        )
    listed = ",".join(request["items"])
    if reason:
        pools = {name.lower(): items for name, items in _items_by_pool(client).items()}
        known = pools.get(request["pool"].strip().lower(), [])
        check_reason(args, reason, listed, item_finder(known))
    reply = client.rpc(f"resource.pool-{verb}", request | {"dry_run": args.dry_run})
    if args.dry_run and not args.json:
        print(f"would {verb} {quote(listed)} of pool {request['pool']}")
    return reply
