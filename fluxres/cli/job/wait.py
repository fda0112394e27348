"""Wait for jobs to end, and name those that did not complete. Then the status is 1, as in Flux.

Without ID, wait for the next job that was submitted with --flags=waitable, and print its id. The
status is 2 if there is no such job. 'fluxres job status' exits with the jobs' own status.
"""

import errno
import os

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.job.waiting import Waiter, add_progress
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job wait 12 15-20\nfluxres job wait --all"

_ANY_JOB = -1


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--all", help="your jobs that are queued or running, and waitable ones")
    parser.add_flag("-v", "--verbose", help="name the jobs that completed too")
    add_progress(parser)


def run(args: Args) -> int:
    if args.ids and args.all:
        raise UsageError("name the jobs by their ids, or give --all")
    ids = ids_of(args)
    with JobClient() as client:
        waiter = Waiter(client, args)
        if args.all:
            ids = [row["id"] for row in client.rows(userid=os.getuid())]
            ids = sorted({*ids, *iter(lambda: _reap(client, _ANY_JOB), None)})
        elif not ids:
            if (job_id := _reap(client, _ANY_JOB)) is None:
                tell("there are no more waitable jobs: name a job, or give --all")
                return 2
            print(job_id, flush=True)
            ids = [job_id]
        elif len(ids) == 1:
            _reap(client, ids[0])
        waiter.add(ids)
        try:
            return min(waiter.wait(), 1)
        except FileNotFoundError as error:
            raise UsageError(error.strerror) from None


def _reap(client: JobClient, job_id: int) -> int | None:
    """Waits for a waitable job, of which nobody is told again. None if there is no such job."""
    try:
        return int(client.insist("job-manager.wait", {"id": job_id})["id"])
    except OSError as error:
        if error.errno in (errno.ECHILD, errno.EPERM):  # A guest has no waitable jobs.
            return None
        raise
