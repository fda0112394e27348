"""Put nodes back into service. This lifts every drain on them, whoever set it, and 'down' too."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource.order import add_order, send_order

EXAMPLE = "fluxres resource undrain 'n[1-2]' fan replaced"


def configure(parser: Parser) -> None:
    add_order(parser, "accept nodes that are not drained", "the same as --force")


def run(args: Args) -> None:
    send_order(args, "resource.undrain")
