"""End the lease of a job whose node was lost, once you know that its tasks are dead.

Such a lease otherwise lasts until the node is back, since the tasks may still use the items.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.client import Client
from fluxres.model.jobid import parse_job_id

EXAMPLE = "fluxres pool release 42"


def configure(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID", help="the job")


def run(args: Args) -> None:
    request = {"id": parse_job_id(args.id)}
    with Client() as client:
        client.rpc("job-manager.release-lease", request)
