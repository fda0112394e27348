"""Put nodes back into service, by lifting what admins have set with 'drain' and 'down'.

A maintenance window goes on, and a failed health check or verification must pass first. The command
names the nodes that stay out for those causes. --overrule lifts their drains too.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json, warn
from fluxres.cli.resource import request
from fluxres.cli.resource.targets import add_targets
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet

EXAMPLE = """\
fluxres resource undrain 'n[1-2]' fan replaced
fluxres resource undrain --only upgrade --under rack3
fluxres resource undrain all
fluxres resource undrain --overrule n7 the check is wrong"""


def configure(parser: Parser) -> None:
    add_targets(parser)
    request.add_modes(parser, "accept nodes that are not drained", "the same as --force")
    parser.add("--only REASON", "lift only the admins' drains that have this reason")
    parser.add_flag(
        "--overrule", help="also lift the drains of windows, failed checks and a parent instance"
    )
    parser.late_flags |= {"--only", "--overrule"}


def run(args: Args) -> None:
    keys = {"only": args.only, "overrule": args.overrule or None, "held": True}
    reply = request.change_targets(args, "undrain", **keys)
    still_drained = reply.get("held", [])
    for nodes in still_drained:
        warn(f"{brief(nodes['nodelist'], 200)} stays out: {nodes['why']}")
    if still_drained and args.only is None:  # With --only, the admin meant other drains to stay.
        ranks = IdSet.union_of(IdSet.parse(nodes["ranks"]) for nodes in still_drained)
        warn(f"to overrule that, run 'fluxres resource undrain --overrule {ranks}'")
    if args.json:
        print_json(reply)
