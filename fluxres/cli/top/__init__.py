"""Watch the nodes, by rack where there is a graph, with drains, pools, jobs and recent events.

Where a cell of the map stands for several nodes, it shows the worst of them. Press q to leave.
If the output is no terminal, one frame is printed.
"""

import asyncio
import contextlib
import os

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import in_color
from fluxres.cli.top import screen
from fluxres.client import Client
from fluxres.model.errors import InputError, quote

EXAMPLE = "fluxres top\nCOLUMNS=120 LINES=60 fluxres top | mail -s cluster admin"
NOTES = """
The symbols, the worst first: X offline, T torpid, D drained, d draining, ? not probed or checked
yet, M in maintenance, m maintenance is planned, - excluded, # busy, + partly busy, . idle.

The map is the most detailed that fits in two fifths of the rows: nodes by name, a cell for each
node, or a cell for each rack or for several. A pipe gets one frame of 80 by 24, unless COLUMNS and
LINES say otherwise. It waits up to 5 s for ranks to be probed. Ctrl-L redraws.
"""


def configure(parser: Parser) -> None:
    parser.add("target ID", "a batch job, or a URI, whose instance to show", nargs="?")
    parser.add_flag("-1", "--once", help="print one frame, and exit")
    parser.add("-q --queue QUEUE", "only the jobs of this queue", type=str.strip)
    parser.add_color()


def run(args: Args) -> None:
    with contextlib.ExitStack() as tunnel:
        if args.target is not None:
            from fluxres.cli.proxy import uri_of

            os.environ["FLUXRES_URI"] = tunnel.enter_context(uri_of(args.target.strip()))
        if args.queue is not None:
            _check_queue(args.queue)
        asyncio.run(screen.show(once=args.once, color=in_color(args.color), queue=args.queue))


def _check_queue(name: str) -> None:
    with Client() as client:
        names = client.rpc("job-manager.queue-list")["queues"]
    if name not in names:
        mend = f"use one of {', '.join(names)}" if names else "there are none, so leave it out"
        raise InputError(f"no queue {quote(name)}: {mend}")
