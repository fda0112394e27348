"""Say whether jobs are accepted, and whether they start."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.queue import print_status
from fluxres.client import Client

EXAMPLE = "fluxres queue status -v"


def configure(parser: Parser) -> None:
    parser.add_flag("-v", "--verbose", help="count the jobs too")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        if args.json:
            print_json(client.rpc("job-manager.queue-status"))
        else:
            print_status(client, verbose=args.verbose)
