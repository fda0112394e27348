"""Take nodes out of service: they get no new work. Without TARGETS, list the drained nodes.

When the command returns, the drain is on disk. If any target is refused, none is drained.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json
from fluxres.cli.resource import health, query, saved
from fluxres.cli.resource.formats import Preferences, add_format
from fluxres.cli.resource.order import add_order, send_order
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.model.idset import EMPTY

EXAMPLE = """\
fluxres resource drain 'n[1-2]' bad fan
fluxres resource drain --under rack3 power work
fluxres resource drain -o long"""


def configure(parser: Parser) -> None:
    add_order(
        parser,
        "replace the reason of nodes that are drained already; twice, the time too",
        "accept nodes that are drained already, and keep their reason",
    )
    query.add_filters(parser)
    add_format(parser)
    parser.add_color()


def run(args: Args) -> None:
    if not args.words and args.under is None:
        _list(args)
    elif args.include is not None or args.queue:
        flag = "--queue" if args.queue else "--include"
        raise UsageError(f"{flag} filters the list of drains: leave it out, or leave out TARGETS")
    else:
        send_order(args, "resource.drain")


def _list(args: Args) -> None:
    if (text := Preferences("drain").choose(args.format)) is None:
        return
    template = health.template_of(text, args)
    snapshot = query.ask(args, saved.from_status).snapshot
    if args.json:
        print_json([line.to_json(snapshot.nodes) for line in _lines(snapshot) if line.ranks])
    else:
        rows = health.merged(_lines(snapshot), template, snapshot.nodes)
        template.print([row for row in rows if row["nnodes"]], header=not args.no_header)


def _lines(snapshot: Snapshot) -> list[health.Line]:
    stopped, busy = snapshot.ranks("stopped"), snapshot.allocated.ranks
    drained = health.drained_ranks(snapshot) - stopped
    states = {"draining": drained & busy, "drained": drained - busy, "stopped": stopped}
    return [
        line
        for state, ranks in states.items()
        for line in health.drain_lines(snapshot, state, ranks) or [health.Line(state, True, EMPTY)]
    ]
