"""Wait for jobs to end, name those that did not complete, and exit with their highest status."""

import os

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.job.waiting import Waiter, add_progress
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job wait 12 15-20\nfluxres job wait --all"


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--all", help="all of your jobs that are queued or running")
    parser.add_flag("-v", "--verbose", help="name the jobs that completed too")
    add_progress(parser)


def run(args: Args) -> int:
    if bool(args.ids) == args.all:
        raise UsageError("name the jobs by their ids, or give --all")
    ids = ids_of(args)
    with JobClient() as client:
        waiter = Waiter(client, args)
        waiter.add(ids or (row["id"] for row in client.rows(userid=os.getuid())))
        return waiter.wait()
