"""Show each queue's state, limits, nodes and jobs. A * marks the default queue."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import Column, print_json, print_table
from fluxres.cli.queue import add_queue, queue_of
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.wire.message import Json

EXAMPLE = "fluxres queue list"

_SIZES = ("nnodes", "ncores", "ngpus")
_FIGURES = ("TDEFAULT", "TLIMIT", *map(str.upper, _SIZES), "QUEUED", "RUNNING")
_COLUMNS = (
    Column("QUEUE", 10),
    Column("STATE"),
    *(Column(title, right=True) for title in _FIGURES),
    Column("NODELIST"),
)


def configure(parser: Parser) -> None:
    add_queue(parser)
    parser.add("-o --format FORMAT", "as for 'flux queue list': fields, or a format's name; help")
    parser.add_flag("-n", "--no-header", help="leave out the header")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        reply = client.rpc("job-manager.queue-describe", queue_of(args))
        if args.format and not args.json:
            from fluxres.cli.queue.formats import print_queues

            print_queues(client, reply["queues"], args.format, header=not args.no_header)
            return
    if args.json:
        print_json(reply)
    else:
        print_table(_COLUMNS, [_row(queue) for queue in reply["queues"]], header=not args.no_header)


def _row(queue: Json) -> list[object]:
    states = {
        "disabled": not queue["enable"],
        "stopped": not queue["start"],
        "restricted": queue["is_restricted"],
    }
    times = queue["default_duration_s"], queue["max_duration_s"]
    return [
        (queue["name"] or "-") + "*" * queue["is_default"],
        ",".join(word for word, holds in states.items() if holds) or "open",
        *(format_duration(seconds) if seconds else "-" for seconds in times),
        *(_span(queue["least"].get(key), queue["most"].get(key)) for key in _SIZES),
        queue["queued"],
        queue["running"],
        queue["nodelist"] or "-",
    ]


def _span(least: int | None, most: int | None) -> str:
    if most is None:
        return f"{least}+" if least else "-"
    return f"{least or 0}-{most}"
