"""Take nodes out of the instance, and stop their brokers. They stay out across restarts.

A removal that would end running jobs, or leave queued ones unable to run, is refused, naming them.
'fluxres resource restore' undoes a removal.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource.request import change_nodes
from fluxres.cli.resource.targets import add_targets, require_targets, targets_and_reason
from fluxres.cli.users import sudo_user
from fluxres.client import Client

EXAMPLE = "fluxres resource remove n4 sent back to the vendor"
NOTES = """
`fluxres join` refuses a removed node. `fluxres broker` may still attach there and route, but gets
no work. Its rank is not used again while the instance runs.

No job starts between the check and the change. While the jobs module is unloaded, nobody can tell
which jobs run, so --force is needed.
"""


def configure(parser: Parser) -> None:
    add_targets(parser)
    parser.add_flag("-f", "--force", help="go on even if jobs fail by it")
    parser.set_defaults(wait=False)


def run(args: Args) -> None:
    require_targets(args)
    with Client() as client:
        request = targets_and_reason(client, args) | sudo_user() | {"force": args.force or None}
        reply = change_nodes(client, args, "remove", request)
    if args.json:
        print_json(reply)
    elif args.dry_run and (stranded := reply.get("impact", {}).get("stranded")):
        print(f"queued jobs that would fail: {stranded}")
