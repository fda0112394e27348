"""Replace the scheduler. Running jobs go on, and queued ones keep their place.

If the new one does not load, the old one stays. The choice holds across restarts, until the
config's sched.name changes. A start with --sched overrules it for that run.
"""

from fluxres.cli.arguments import Args, Parser, scheduler
from fluxres.client import Client

EXAMPLE = "fluxres sched use topo\nfluxres sched use ./mine.py"


def configure(parser: Parser) -> None:
    parser.add_argument(
        "name",
        type=scheduler,
        metavar="NAME",
        help="fcfs, backfill, topo, a plugin, a file, flux:sched-simple, flux:fluxion, or none",
    )


def run(args: Args) -> None:
    with Client() as client:
        client.rpc("job-manager.sched-use", {"name": args.name})
