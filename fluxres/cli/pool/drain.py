"""Take named items of a pool out of service. A holder keeps its item, and nobody gets it next."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import request

EXAMPLE = (
    "fluxres pool drain board b1,b2 bent pins\nfluxres pool drain --for 1h board b3 reflashing"
)


def configure(parser: Parser) -> None:
    request.add_items(parser)
    request.add_modes(
        parser,
        "replace the drains of items that are drained already",
        "accept items that are drained already, and add this drain beside theirs",
    )
    request.add_for(parser)


def run(args: Args) -> None:
    request.change_pool_items(args, "drain")
