"""Replace the scheduler. Running jobs go on, and queued ones keep their place.

If the new one does not load, the old one stays. The choice holds across restarts, until the
config's sched.name changes. A start with --sched overrules it for that run.
"""

from fluxres.cli.arguments import Args, Parser, scheduler
from fluxres.cli.instance import ask

EXAMPLE = "fluxres sched use topo\nfluxres sched use ./mine.py,max_wait_s=2h"


def configure(parser: Parser) -> None:
    parser.add(
        "name NAME",
        "backfill, topo, easy, conservative, fcfs, a plugin or a file, then ,KEY=VALUE for each "
        "parameter; or flux:sched-simple, flux:fluxion or none",
        type=scheduler,
    )


def run(args: Args) -> None:
    ask("job-manager.sched-use", {"name": args.name})
