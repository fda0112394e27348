"""Drain nodes and mark them stopped, which tells schedulers to end the work on them now.

A node that is only drained can be put down. 'fluxres resource undrain' lifts both.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource import request
from fluxres.cli.resource.targets import add_targets

EXAMPLE = "fluxres resource down n3 smoke"


def configure(parser: Parser) -> None:
    add_targets(parser)
    request.add_modes(
        parser,
        "replace the drains that admins have set on them; twice, the time too",
        "accept nodes that are down already, and add this drain beside theirs",
    )
    parser.add_flag("-w", "--wait", help="return when the jobs on them are dead")
    request.add_for(parser)


def run(args: Args) -> None:
    reply = request.change_targets(args, "down")
    if args.json:
        print_json(reply)
