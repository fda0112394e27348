"""Copy the stores into a new state folder, whether the instance runs or not."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.store import new_folder, stores_in
from fluxres.store.salvage import copy_store

EXAMPLE = (
    "fluxres store backup /backup/monday\nfluxres store backup --statedir state /backup/monday"
)


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("target", type=arguments.path, metavar="NEW_DIR", help="it must not exist, or be empty")
    add("--statedir", type=arguments.path, metavar="DIR", help="default: the running instance's")


def run(args: Args) -> None:
    stores = stores_in(args.statedir)
    with new_folder(args.target) as folder:
        for path in stores:
            copy_store(path, os.path.join(folder, os.path.basename(path)))
