"""Undo the removal of nodes. They get back their ranks, resources, racks and drains.

A node takes jobs again once its broker runs: start it with 'fluxres broker' or 'fluxres join'.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource import order
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres resource status -s removed\nfluxres resource restore n4"


def configure(parser: Parser) -> None:
    parser.add_argument("targets", metavar="TARGETS", help="ranks (0-3,7) or hosts (n[0-3])")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        reply = client.rpc("resource.restore", {"targets": args.targets} | order.who())
    if args.json:
        print_json(reply)
    elif reply["offline"]:
        mend = "start the broker there, with 'fluxres broker' or 'fluxres join'"
        print(f"restored, but offline: {inert(reply['offline'])}. To use it, {mend}")
