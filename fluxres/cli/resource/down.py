"""Drain nodes and mark them stopped, which tells schedulers to end the work on them now.

A node that is only drained can be put down. 'fluxres resource undrain' lifts both.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource.order import add_order, send_order

EXAMPLE = "fluxres resource down n3 smoke"


def configure(parser: Parser) -> None:
    add_order(
        parser,
        "replace the reason of nodes that are down already; twice, the time too",
        "accept nodes that are down already, and keep their reason",
    )


def run(args: Args) -> None:
    send_order(args, "resource.down")
