"""Undo the removal of nodes. They get back their ranks, resources, racks and drains.

A node takes jobs again once its broker runs: start it with 'fluxres broker' or 'fluxres join'.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json
from fluxres.cli.users import sudo_user
from fluxres.model.errors import inert

EXAMPLE = "fluxres resource status -s removed\nfluxres resource restore n4"


def configure(parser: Parser) -> None:
    parser.add("targets TARGETS", "ranks (0-3,7) or hosts (n[0-3])")
    parser.add_json()


def run(args: Args) -> None:
    reply = ask("resource.restore", {"targets": args.targets} | sudo_user())
    if args.json:
        print_json(reply)
    elif reply["offline"]:
        mend = "start the broker there, with 'fluxres broker' or 'fluxres join'"
        print(f"restored, but offline: {inert(reply['offline'])}. To use it, {mend}")
