"""Put nodes back into service. This lifts every drain on them, whoever set it, and 'down' too."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import order

EXAMPLE = """\
fluxres resource undrain 'n[1-2]' fan replaced
fluxres resource undrain --only upgrade --under rack3"""


def configure(parser: Parser) -> None:
    order.add_targets(parser)
    order.add_modes(parser, "accept nodes that are not drained", "the same as --force")
    parser.add_argument(
        "--only", metavar="REASON", help="lift only the admins' drains that have this reason"
    )
    parser.late_flags.add("--only")


def run(args: Args) -> None:
    order.send_order(args, "undrain", only=args.only)
