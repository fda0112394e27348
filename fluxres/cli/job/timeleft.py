"""Print the seconds until a job's time limit. With no limit, that is 4294967295, as in Flux.

Without ID, it is the job that this command runs in, or else the instance's own allocation.
"""

import math
import os
import time

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.client.jobs.connection import JobClient
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.jobid import parse_job_id

EXAMPLE = 'test "$(fluxres job timeleft)" -gt 600 && ./one-more-step'


def configure(parser: Parser) -> None:
    parser.add("id ID", "the job", nargs="?", type=typed(parse_job_id))
    parser.add_flag("-H", "--human", help="print a duration such as 1.5h")


def run(args: Args) -> None:
    own = os.environ.get("FLUXRES_JOB_ID")
    with JobClient() as client:
        if (job_id := parse_job_id(own) if own and args.id is None else args.id) is None:
            from fluxres.client import resource_set

            expiration = resource_set(client.broker).expiration
        elif (row := next(client.rows(ids=[job_id])))["state"] == "queued":
            raise InputError(f"job {job_id} has not started, so its time has not begun to run")
        else:
            expiration = row["t_end"] or row["expiration"]
    left_s = max(expiration - time.time(), 0.0) if expiration else math.inf
    print(format_duration(left_s) if args.human else int(min(left_s, 2**32 - 1)))
