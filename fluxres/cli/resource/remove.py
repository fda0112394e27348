"""Take nodes out of the instance for good. Their jobs fail, and their brokers are stopped.

They stay out across restarts. 'fluxres resource reload', with a file that has them, undoes it.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource import order
from fluxres.client import Client

EXAMPLE = "fluxres resource remove n4 sent back to the vendor"


def configure(parser: Parser) -> None:
    order.add_targets(parser)


def run(args: Args) -> None:
    order.check_targets(args)
    with Client() as client:
        reply = order.on_nodes(client, args, "remove", order.targets_of(client, args) | order.who())
    if args.json:
        print_json(reply)
