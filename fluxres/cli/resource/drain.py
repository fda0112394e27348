"""Take nodes out of service: they get no new work. Without TARGETS, list the drained nodes.

When the command returns, the drain is on disk. If any target is refused, none is drained.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import Column, print_json, print_table, short_time
from fluxres.cli.resource.order import add_order, send_order
from fluxres.cli.resource.snapshot import Snapshot, add_include
from fluxres.client import Client
from fluxres.model import rankmap
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet

EXAMPLE = """\
fluxres resource drain 'n[1-2]' bad fan
fluxres resource drain --under rack3 power work
fluxres resource drain"""

_COLUMNS = (Column("TIME", 12), Column("STATE", 8), Column("REASON", 30), Column("NODELIST"))
_MAX_REASON_CHARS = 100


def configure(parser: Parser) -> None:
    add_order(
        parser,
        "replace the reason of nodes that are drained already; twice, the time too",
        "accept nodes that are drained already, and keep their reason",
    )
    add_include(parser)
    parser.add_flag("-n", "--no-header", help="leave out the list's header")


def run(args: Args) -> None:
    if not args.words and args.under is None and not args.force and not args.update:
        _list(args)
    elif args.include is not None:
        raise UsageError("--include filters the list of drains: leave it out, or leave out TARGETS")
    else:
        send_order(args, "resource.drain")


def _list(args: Args) -> None:
    with Client() as client:
        snapshot = Snapshot(client, args.include)
    online, stopped, hosts = (
        snapshot.ranks("online"),
        snapshot.ranks("stopped"),
        snapshot.nodes.hosts_of,
    )
    rows = [
        (drain, state, is_online, ranks)
        for text, drain in snapshot.status["drain"].items()
        for held in [IdSet.parse(text) & snapshot.shown]
        for state, part in [("drained", held - stopped), ("stopped", held & stopped)]
        for is_online, ranks in [(True, part & online), (False, part - online)]
        if ranks
    ]
    if args.json:
        print_json(
            [
                {"state": state, "online": on, "ranks": str(r), "nodelist": str(hosts(r))} | drain
                for drain, state, on, r in rows
            ]
        )
        return
    lines = rankmap.group(
        ((short_time(drain["timestamp"]), state if on else f"{state}*", drain["reason"]), ranks)
        for drain, state, on, ranks in rows
    )
    cells = ([t, s, brief(why, _MAX_REASON_CHARS), hosts(r)] for (t, s, why), r in lines.items())
    print_table(_COLUMNS, cells, header=not args.no_header)
