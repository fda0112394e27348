"""Forget jobs that have ended, with their events, for good. Without --force, only count them.

Name the jobs, or give a limit beyond which the oldest go. Only the instance's owner may do this.
"""

from fluxres.cli.arguments import Args, Parser, UsageError, duration, whole_number
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import InputError

EXAMPLE = "fluxres job purge --age-limit 7d --force\nfluxres job purge -f 12 15-20"

_LONGEST_S = 1e12


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add("--age-limit TIME", "the jobs that ended longer ago than this", type=duration)
    parser.add("--num-limit N", "the oldest, until N are left", type=whole_number(0))
    parser.add("--batch N", "so many in each request", type=whole_number(1), default=5000)
    parser.add_flag("-f", "--force", help="do it")


def run(args: Args) -> None:
    if args.ids and (args.age_limit, args.num_limit) != (None, None):
        raise UsageError("name the jobs by their ids, or give limits, but not both")
    with JobClient() as client:
        count = _by_ids(client, args) if args.ids else _by_limits(client, args)
        left = client.rpc("job-manager.stats-get")["inactive_jobs"]
    if args.force:
        print(f"purged {count} inactive jobs, {left} remaining")
    else:
        print(f"use --force to purge {count} of {left} inactive jobs")


def _by_ids(client: JobClient, args: Args) -> int:
    """One bad id purges none."""
    rows = list(client.rows(ids=ids_of(args)))
    for row in rows:
        if row["status"] is None:
            raise InputError(f"job {row['id']} is {row['state']}: only an ended job can be purged")
    requests = ({"id": row["id"], "force": int(args.force)} for row in rows)
    return sum(int(client.rpc("job-manager.purge-id", request)["count"]) for request in requests)


def _by_limits(client: JobClient, args: Args) -> int:
    request = {
        "age_limit": -1 if args.age_limit is None else min(args.age_limit, _LONGEST_S),
        "num_limit": -1 if args.num_limit is None else args.num_limit,
        "batch": args.batch,
        "force": args.force,
    }
    total = 0
    while True:
        total += (count := int(client.rpc("job-manager.purge", request)["count"]))
        if not args.force or count < args.batch:
            return total
