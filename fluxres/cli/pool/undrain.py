"""Put named items of a pool back into service."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import order

EXAMPLE = "fluxres pool undrain board b1,b2"


def configure(parser: Parser) -> None:
    order.add_items(parser)
    order.add_modes(parser, "accept items that are not drained", "the same as --force")
    parser.add_argument("--only", metavar="REASON", help="lift only the drains with this reason")
    parser.late_flags.add("--only")


def run(args: Args) -> None:
    order.send_item_order(args, "undrain", only=args.only)
