"""Wait until no job is queued or running."""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.waiting import time_limit
from fluxres.cli.queue import add_queue, queue_of
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres queue disable -m upgrade && fluxres queue drain -t 2h"


def configure(parser: Parser) -> None:
    add_queue(parser)
    parser.add("-t --timeout TIME", "give up after this long", type=arguments.duration)


def run(args: Args) -> None:
    with JobClient() as client, time_limit(args.timeout, "the queue did not empty"):
        client.insist("job-manager.drain", queue_of(args))
