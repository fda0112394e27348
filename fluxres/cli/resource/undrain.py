"""Put nodes back into service, by lifting what admins have set with 'drain' and 'down'.

A maintenance window goes on, and a failed health check or verification must pass first. The command
names the nodes that stay out for those causes. --overrule lifts their drains too.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import order

EXAMPLE = """\
fluxres resource undrain 'n[1-2]' fan replaced
fluxres resource undrain --only upgrade --under rack3
fluxres resource undrain --overrule n7 the check is wrong"""


def configure(parser: Parser) -> None:
    order.add_targets(parser)
    order.add_modes(parser, "accept nodes that are not drained", "the same as --force")
    parser.add_argument(
        "--only", metavar="REASON", help="lift only the admins' drains that have this reason"
    )
    parser.add_flag(
        "--overrule", help="also lift the drains of windows, failed checks and a parent instance"
    )
    parser.late_flags |= {"--only", "--overrule"}


def run(args: Args) -> None:
    order.send_order(args, "undrain", only=args.only, overrule=args.overrule or None, held=True)
