"""Show the output of several jobs until all have ended, and exit with their highest status."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.cli.job import filters
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.job.waiting import Waiter, add_progress
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres watch --active\nfluxres watch 12 15-20"


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--active", help="your jobs that are queued or running")
    parser.add_flag("-A", "--all", help="your jobs that have ended too")
    filters.add_states(parser)
    parser.add("--since TIME", "your jobs that had not ended by then", type=arguments.past_time)
    parser.add("-c --count N", "only the newest N; 0 for all", type=whole_number(0))
    parser.add_flag(
        "-l", "--label-io", help="put the task's number before lines that are not filed"
    )
    parser.add_argument("-v", "--verbose", action="count", help="say how each job ended")
    add_progress(parser)


def run(args: Args) -> int:
    if not (args.ids or args.active or args.all or args.states or args.since):
        raise UsageError("name the jobs by their ids, or give --active, --all, --filter or --since")
    ids = ids_of(args)
    args.user = None if ids else os.getuid()
    with JobClient() as client:
        waiter = Waiter(client, args)
        waiter.add(row["id"] for rows in filters.pages(client.broker, args, ids) for row in rows)
        if not waiter.ids:
            tell("no job matches")
        return waiter.wait(with_output=True, label=args.label_io)
