"""Print a module's counters on one broker, as JSON."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.module import add_name, ask_broker
from fluxres.cli.output import print_json

EXAMPLE = "fluxres module stats content --rank 1"


def configure(parser: Parser) -> None:
    add_name(parser)
    parser.add_json()


def run(args: Args) -> None:
    print_json(ask_broker(args, f"{args.name}.stats-get"))
