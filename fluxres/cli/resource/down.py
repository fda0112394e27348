"""Drain nodes and mark them stopped, which tells schedulers to end the work on them now.

A node that is only drained can be put down. 'fluxres resource undrain' lifts both.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import order

EXAMPLE = "fluxres resource down n3 smoke"


def configure(parser: Parser) -> None:
    order.add_targets(parser)
    order.add_modes(
        parser,
        "replace the drains that admins have set on them; twice, the time too",
        "accept nodes that are down already, and add this drain beside theirs",
    )
    parser.add_flag("-w", "--wait", help="return when the jobs on them are dead")
    order.add_for(parser)


def run(args: Args) -> None:
    order.send_order(args, "down")
