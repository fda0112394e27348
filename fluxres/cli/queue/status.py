"""Say whether jobs are accepted, and whether they start."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.queue import add_queue, print_status, queue_of, states_of
from fluxres.client import Client

EXAMPLE = "fluxres queue status -v"


def configure(parser: Parser) -> None:
    add_queue(parser)
    parser.add_flag("-v", "--verbose", help="count the jobs too")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        if args.json:
            states = states_of(client, args)
            is_one = queue_of(args) or "" in states
            print_json(states.popitem()[1] if is_one else {"queues": states})
        else:
            print_status(client, args)
