"""What `resource roll` and `resource reboot` share: their flags, and the display of progress."""

import errno
import shlex
import sys
import time

from fluxres.cli.arguments import Args, Parser, span
from fluxres.cli.output import Column, print_json, print_table, warn
from fluxres.cli.users import sudo_user, user_of
from fluxres.client import Client
from fluxres.client.reconnect import Retry, is_restartable, reopening
from fluxres.model.errors import InputError, brief, count_of, inert
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.wire.message import Json

_STEPS = ("queued", "draining", "running", "done", "failed", "skipped")
_REBOOT_S = 3600.0  # For how long the display waits for a broker that the roll may be restarting.


def add_flags(parser: Parser) -> None:
    parser.add("--max N|N%", "have so many nodes out at once (default: 1)")
    parser.add("--deadline TIME", "end the jobs that outlast a node's drain by TIME", type=span)
    help = "fail a node that is not back and healthy TIME after its work began (default: 30m)"
    parser.add("--timeout TIME", help, type=span)
    parser.add_flag("--detach", help="return at once; the roll goes on")
    parser.add_flag("--dry-run", help="say what it would do, and do nothing")
    parser.add_json()


def start(client: Client, args: Args, targets: str, reason: str, work: Json) -> int:
    work |= {} if args.timeout is None else {"timeout": args.timeout}
    request = {"targets": targets, "work": work, "max": args.max, "reason": reason}
    request |= {"deadline": args.deadline, "dry_run": args.dry_run} | sudo_user()
    roll = client.rpc("resource.roll", request)
    if not args.json:
        nodes = f"{count_of(len(IdSet.parse(roll['ranks'])), 'node')} ({brief(roll['nodelist'])})"
        verb = "would roll" if args.dry_run else f"roll {roll['id']}:"
        print(f"{verb} {_work(roll)} on {nodes}, {roll['max']} at a time", flush=True)
    if not (args.dry_run or args.detach):
        return follow(client, roll, as_json=args.json)
    if args.json:
        print_json(roll)
    return 0


def follow(client: Client, roll: Json, *, as_json: bool) -> int:
    """Print each step that nodes take. Returns 0 if the work was done on them all."""
    retry = Retry(give_up_s=_REBOOT_S, restart_s=_REBOOT_S if is_restartable(client) else 0.0)
    if roll.get("work", {}).get("restarts"):
        retry.restart_s = _REBOOT_S
    try:
        for news in reopening(client, lambda c: c.stream("resource.roll-watch"), retry):
            if news["id"] != roll["id"]:
                raise InputError(f"roll {roll['id']} is over, and roll {news['id']} has begun")
            if not as_json:
                _print_changes(roll, news)
            if (roll := news)["is_over"]:
                break
        else:
            raise OSError(errno.ENODATA, "the instance shut down before the roll had ended")
    except KeyboardInterrupt:
        warn(f"roll {roll['id']} goes on: 'fluxres resource roll' shows it, and --cancel ends it")
        raise
    if as_json:
        print_json(roll)
    else:
        _print_problems(roll)
        print(f"roll {roll['id']} {_outcome(roll)}")
    return int(roll["steps"].keys() != {"done"})


def show(roll: Json) -> None:
    reason = f" ({inert(roll['reason'])})" if roll["reason"] else ""
    print(f"roll {roll['id']}{reason} by {user_of(roll)}: {_work(roll)}, {roll['max']} at a time")
    print(f"it {_outcome(roll)}\n")
    nodes, held = _nodes(roll), ((step, _at(roll, step)) for step in _STEPS)
    rows = [(step, len(ranks), nodes.hosts_of(ranks)) for step, ranks in held if ranks]
    print_table([Column("STEP", 8), Column("NNODES", right=True), "NODELIST"], rows)
    _print_problems(roll)


def _print_changes(before: Json, now: Json) -> None:
    nodes = _nodes(now)
    count = f"{len(_at(now, 'done'))}/{len(nodes.ranks)}"
    for step in reversed(_STEPS):
        if ranks := _at(now, step) - _at(before, step):
            hosts = brief(nodes.hosts_of(ranks), 200)
            print(f"{time.strftime('%H:%M:%S')} {count} {step:8} {hosts}")
    sys.stdout.flush()


def _print_problems(roll: Json) -> None:
    for problem in roll.get("problems", ()):
        hosts = brief(_nodes(roll).hosts_of(IdSet.parse(problem["ranks"])), 200)
        print(f"{hosts}: {inert(problem['reason'])}")
        for line in problem["output"].splitlines():
            print(f"    {inert(line)}")


def _outcome(roll: Json) -> str:
    counts = {step: len(_at(roll, step)) for step in ("done", "failed", "skipped")}
    left = len(_at(roll, "queued") | _at(roll, "draining") | _at(roll, "running"))
    told = ", ".join(f"{n} {step}" for step, n in (counts | {"to go": left}).items() if n)
    if not left:
        return f"has ended: {told}"
    resume = "Run 'fluxres resource roll --resume' to go on"
    return {
        "active": f"is under way: {told}",
        "paused": f"is paused: {told}. {resume}",
        "stopped": f"has stopped at a failure: {told}. {resume} with the others",
        "canceled": f"was canceled: {told}",
    }[roll["mode"]]


def _work(roll: Json) -> str:
    if "work" not in roll:  # Guests are not told the command.
        return "its work"
    command = roll["work"].get("command")
    return brief(shlex.join(command), 200) if command else "reboot"


def _nodes(roll: Json) -> Nodes:
    return Nodes(IdSet.parse(roll["ranks"]), Hostlist.parse(roll["nodelist"]))


def _at(roll: Json, step: str) -> IdSet:
    return IdSet.parse(roll["steps"][step]) if step in roll["steps"] else EMPTY
