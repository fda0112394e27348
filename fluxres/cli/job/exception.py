"""Post an exception on jobs. One of severity 0 ends them, and the others are only recorded."""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.job.ids import add_ids, checked_ids
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job raise -t bad-input -m 'the mesh is wrong' 12"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)
    parser.add("-s --severity N", "0 (default) to 7", type=whole_number(0, 7), default=0)
    parser.add("-t --type TYPE", "one word (default: cancel)", default="cancel")
    parser.add("-m --message TEXT", "the reason, which the jobs then show", default="")


def run(args: Args) -> None:
    exception = {"type": args.type, "severity": args.severity, "note": args.message}
    with JobClient() as client:
        for job_id in checked_ids(client, args):
            client.rpc("job-manager.raise", {"id": job_id} | exception)
