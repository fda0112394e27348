"""Wait until no job runs, and say how many are queued."""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.waiting import time_limit
from fluxres.cli.queue import add_queue, queue_of
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres queue stop && fluxres queue idle"


def configure(parser: Parser) -> None:
    add_queue(parser)
    parser.add("-t --timeout TIME", "give up after this long", type=arguments.duration)
    parser.add_flag("--quiet", help="say nothing if no job is queued")


def run(args: Args) -> None:
    with JobClient() as client, time_limit(args.timeout, "the running jobs did not end"):
        queued = client.insist("job-manager.idle", queue_of(args))["pending"]
    if queued or not args.quiet:
        print(f"{queued} pending jobs")
