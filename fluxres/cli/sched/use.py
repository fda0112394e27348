"""Replace the scheduler. Running jobs go on, and queued ones keep their place.

If the new one does not load, the old one stays. The choice holds across restarts, until the
config's sched.name changes. A start with --sched overrules it for that run.
"""

from fluxres.cli.arguments import Args, Parser, scheduler
from fluxres.cli.instance import ask

EXAMPLE = "fluxres sched use topo\nfluxres sched use ./mine.py"


def configure(parser: Parser) -> None:
    parser.add(
        "name NAME",
        "fcfs, backfill, topo, a plugin, a file, flux:sched-simple, flux:fluxion, or none",
        type=scheduler,
    )


def run(args: Args) -> None:
    ask("job-manager.sched-use", {"name": args.name})
