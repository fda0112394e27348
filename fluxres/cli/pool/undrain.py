"""Put named items of a pool back into service."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import request

EXAMPLE = "fluxres pool undrain board b1,b2"


def configure(parser: Parser) -> None:
    request.add_items(parser)
    request.add_modes(parser, "accept items that are not drained", "the same as --force")
    parser.add("--only REASON", "lift only the drains with this reason")
    parser.late_flags.add("--only")


def run(args: Args) -> None:
    request.change_pool_items(args, "undrain", only=args.only)
