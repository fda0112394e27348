"""Take nodes out of service: they get no new work. Without TARGETS, list the drained nodes.

When the command returns, the drain is on disk. If any target is refused, none is drained.
A pool's named items are drained as POOL:ITEM. With no reason, -q lists a queue's drains.
"""

import time

from fluxres.cli.arguments import Args, Parser, UsageError, deadline
from fluxres.cli.output import print_json
from fluxres.cli.resource import query, request, statuslines, stdin
from fluxres.cli.resource.formats import add_format, formats_of
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.cli.resource.targets import LATE_S, add_targets
from fluxres.model.errors import InputError
from fluxres.model.idset import EMPTY
from fluxres.model.timestamp import format_time

EXAMPLE = """\
fluxres resource drain 'n[1-2]' bad fan
fluxres resource drain --wait --deadline 2h --under rack3 power work
fluxres resource drain --for 30m n7 cooling down
fluxres resource drain -o full"""
NOTES = """
With --update, tables keep the first reason and time, and the same reason is the same drain. Each
drain keeps its own timers: the earliest deadline ends the jobs. With --force, a node that is down
stays down. An excluded node cannot be drained.

--dry-run, --wait and the flags that take a time also count after the reason. Any other long flag in
the reason is refused.

Timers are stored, and go by rank 0's clock. What falls due while rank 0 is away is done as it
starts. --wait fails if somebody lifts the drain first, and Ctrl-C leaves the drain in place. To
wait again, give --wait and no reason.

Each drain records the sender's user id. Under sudo, the command adds $SUDO_USER.
"""


def configure(parser: Parser) -> None:
    add_targets(parser)
    request.add_modes(
        parser,
        "replace the drains that admins have set on them, timers included; twice, the time too",
        "accept nodes that are drained already, and add this drain beside theirs",
    )
    parser.add_flag("-w", "--wait", help="return when no job runs on them any more")
    parser.add(
        "--deadline TIME", "end the jobs that still run then, such as 2h or 06:00", type=deadline
    )
    request.add_for(parser)
    query.add_filters(parser)
    add_format(parser)
    parser.add_color()


def run(args: Args) -> None:
    changes_nodes = args.wait or args.dry_run or args.deadline or args.duration is not None
    shapes_a_list = args.format != "default" or args.no_header or args.include is not None
    if (args.under is None or shapes_a_list) and not (args.words or changes_nodes):
        _list(args)
    elif args.include is not None:
        raise UsageError("--include filters the list of drains: leave it out, or leave out TARGETS")
    else:
        reply = request.change_targets(args, "drain", deadline=_seconds_until(args.deadline))
        if args.json:
            print_json(reply)


def _seconds_until(deadline: float | None) -> float | None:
    """A deadline is sent as seconds from now, so that this clock need not agree with rank 0's."""
    if deadline is None:
        return None
    if (left_s := deadline - time.time()) < -LATE_S:
        raise InputError(f"--deadline {format_time(deadline)} has passed: give a later one, or now")
    return max(left_s, 0.0)


def _list(args: Args) -> None:
    if (text := formats_of("drain").choose(args.format)) is None:
        return
    template = statuslines.template_of(text, args)
    snapshot = query.select(args, stdin.from_status).snapshot
    if args.json:
        print_json([line.to_json(snapshot.nodes) for line in _lines(snapshot) if line.ranks])
    else:
        rows = statuslines.merged(_lines(snapshot), template, snapshot.nodes)
        template.print([row for row in rows if row["nnodes"]], header=not args.no_header)


def _lines(snapshot: Snapshot) -> list[statuslines.Line]:
    stopped, busy = snapshot.ranks("stopped"), snapshot.allocated.ranks
    drained = statuslines.drained_ranks(snapshot) - stopped
    states = {"draining": drained & busy, "drained": drained - busy, "stopped": stopped}
    return [
        line
        for state, ranks in states.items()
        for line in statuslines.drain_lines(snapshot, state, ranks)
        or [statuslines.Line(state, True, EMPTY)]
    ]
