"""Wait for jobs to end, and exit with their highest status. Nothing is printed unless asked for."""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.job.waiting import outcome
from fluxres.cli.output import print_json, tell
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job status 12 && echo done"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)
    parser.add_argument("-v", "--verbose", action="count", help="say how each job ended")
    parser.add_flag("-j", "--json", help="print each job's row, one to a line")
    parser.add(
        "-e --exception-exit-code N",
        "the status of a job that ended before it started (default: 1)",
        type=whole_number(0, 255),
        default=1,
    )


def run(args: Args) -> int:
    ids, status = ids_of(args), 0
    with JobClient() as client:
        for row in client.ended(ids):
            status = max(status, row["status"] if row["t_start"] else args.exception_exit_code)
            if args.json:
                print_json(row)
            if args.verbose:
                tell(outcome(row))
    return status
