"""Undo the removal of nodes. They get back their ranks, resources, racks and drains.

A node takes jobs again once its broker runs: start it with 'fluxres broker' or 'fluxres join'.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json
from fluxres.cli.resource.groups import add_groups, names_groups, nodes_of_groups
from fluxres.cli.users import sudo_user
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres resource status -s removed\nfluxres resource restore n4"


def configure(parser: Parser) -> None:
    parser.add("targets TARGETS", "ranks (0-3,7) or hosts (n[0-3])", nargs="?")
    add_groups(parser)
    parser.add_json()


def run(args: Args) -> None:
    if bool(args.targets) == names_groups(args):
        raise UsageError("name the nodes in one way: as TARGETS, or with --under or --queue")
    with Client() as client:
        targets = args.targets or str(nodes_of_groups(client, args, removed=True).ranks)
        reply = client.rpc("resource.restore", {"targets": targets} | sudo_user())
    if args.json:
        print_json(reply)
    elif reply["offline"]:
        mend = "start the broker there, with 'fluxres broker' or 'fluxres join'"
        print(f"restored, but offline: {inert(reply['offline'])}. To use it, {mend}")
