"""Queue a job and print its id. When the command returns, the job is on disk.

Output goes to --output, or if there is any, to fluxres-ID.out in this folder.
"""

import sys

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job import flags
from fluxres.cli.job.follow import JobClient, responses
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.errors import inert
from fluxres.model.jobspec import Jobspec, encode_jobspec
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres submit --mem 15G -t 1h make
fluxres submit --cc 1-500 --wait --output 'log.{cc}' ./test {cc}"""

_MAX_REPORTED = 10


def configure(parser: Parser) -> None:
    flags.add_demand(parser)
    add = parser.add_argument
    add(
        "--cc", type=arguments.idset, metavar="IDS", help="one job for each id, which replaces {cc}"
    )
    add(
        "--output",
        type=arguments.path,
        metavar="FILE",
        help="for stdout and stderr; {id} and {cc} are replaced",
    )
    parser.add_flag("--wait", help="wait for the jobs, and exit with their highest status")
    parser.add_flag("-q", "--quiet", help="do not print the ids")
    parser.add_json()
    flags.add_tasks(parser)


def run(args: Args) -> int:
    if args.cc is not None and not args.cc:
        raise UsageError("--cc names no id: write an idset such as 1-500")
    spec = flags.jobspec_of(args)
    with JobClient() if args.wait else Client() as client:
        reply = send_job(client, spec, cc=str(args.cc or ""))
        ids = range(reply["id"], reply["id"] + reply["count"])
        if args.json:
            print_json(list(ids))
        elif not args.quiet:
            print("\n".join(map(str, ids)), flush=True)
        return _wait(client, ids) if isinstance(client, JobClient) else 0


def send_job(client: Client, spec: Jobspec, **more: object) -> Json:
    return client.rpc("job-manager.submit", {"jobspec": encode_jobspec(spec)} | more)


def _wait(client: JobClient, ids: range) -> int:
    status, bad, request = 0, 0, {"id": ids.start, "count": len(ids)}
    for page in responses(client, "job-manager.wait", request):
        for row in page["jobs"]:
            status, bad = max(status, row["status"]), bad + bool(row["status"])
            if row["status"] and bad <= _MAX_REPORTED:
                print(
                    inert(f"fluxres: job {row['id']} {row['state']}: {row['reason']}"),
                    file=sys.stderr,
                )
            request.update(id=row["id"] + 1, count=ids.stop - row["id"] - 1)
    if bad > _MAX_REPORTED:
        print(f"fluxres: {bad} jobs did not complete: see 'fluxres jobs -a'", file=sys.stderr)
    if request["count"]:
        print(f"fluxres: the instance shut down before job {request['id']} ended", file=sys.stderr)
    return status or int(bool(request["count"]))
