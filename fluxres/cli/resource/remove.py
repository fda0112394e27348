"""Take nodes out of the instance, and stop their brokers. They stay out across restarts.

A removal that would end running jobs, or leave queued ones unable to run, is refused, naming them.
'fluxres resource restore' undoes a removal.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource import order
from fluxres.client import Client

EXAMPLE = "fluxres resource remove n4 sent back to the vendor"


def configure(parser: Parser) -> None:
    order.add_targets(parser)
    parser.add_flag("-f", "--force", help="go on even if jobs fail by it")


def run(args: Args) -> None:
    order.check_targets(args)
    with Client() as client:
        request = order.targets_of(client, args) | order.who() | {"force": args.force or None}
        reply = order.on_nodes(client, args, "remove", request)
    if args.json:
        print_json(reply)
    elif args.dry_run and (stranded := reply.get("impact", {}).get("stranded")):
        print(f"queued jobs that would fail: {stranded}")
