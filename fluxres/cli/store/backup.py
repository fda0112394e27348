"""Copy the stores into a new state folder, whether the instance runs or not."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.store import new_folder, problems_of, stores_in, tell_problems
from fluxres.model.errors import InputError, inert
from fluxres.store.backup import copy_store

EXAMPLE = (
    "fluxres store backup /backup/monday\nfluxres store backup --statedir state /backup/monday"
)


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("target", type=arguments.path, metavar="NEW_DIR", help="it must not exist, or be empty")
    add("--statedir", type=arguments.path, metavar="DIR", help="default: the running instance's")


def run(args: Args) -> None:
    stores = stores_in(args.statedir)
    is_damaged = False
    with new_folder(args.target) as folder:
        for path in stores:
            copy_store(path, copy := os.path.join(folder, os.path.basename(path)))
            tell_problems(path, problems := problems_of(copy))
            is_damaged |= bool(problems)
    if is_damaged:
        raise InputError(
            f"the backup {inert(args.target)} was made, but it has this damage: keep your "
            "older backups, and see 'fluxres store recover'"
        )
