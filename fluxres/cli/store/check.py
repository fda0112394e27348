"""Read a state folder's stores through, and name the place of any damage. Nothing is changed."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json
from fluxres.cli.store import problems_of, stores_in, tell_problems
from fluxres.model.errors import InputError, inert

EXAMPLE = "fluxres store check\nfluxres store check /backup/monday"
NOTES = """
A state folder has resource.sqlite, jobs.sqlite and pool.sqlite, each made at its first use. They
have format 3. Formats 1 and 2 open whole, and become format 3 with their first write. A newer
format is refused untouched. history.sqlite is only an index, and is left out.

A start verifies the checkpoint, the events after it, and the 5,000 before it. This command verifies
all. You may read the tables (events, checkpoint, entries, blobs, blob_uses, derived and meta), but
a row that you change fails its checksum.
"""


def add_folder(parser: Parser, help: str) -> None:
    parser.add_argument("folder", nargs="?", type=arguments.path, metavar="DIR", help=help)
    parser.add_argument("--statedir", type=arguments.path, metavar="DIR", help="the same")


def folder_of(args: Args) -> str | None:
    if args.folder and args.statedir:
        raise UsageError("name the state folder once: as DIR, or with --statedir")
    return args.folder or args.statedir or None


def configure(parser: Parser) -> None:
    add_folder(parser, "the state folder (default: the running instance's)")
    parser.add_json()


def run(args: Args) -> None:
    problems = {path: problems_of(path) for path in stores_in(folder_of(args))}
    if args.json:
        print_json(problems)
    else:
        for path, found in problems.items():
            tell_problems(path, found)
            print(inert(f"{path}: {'damaged' if found else 'ok'}"))
    if damaged := [path for path, found in problems.items() if found]:
        folder = os.path.dirname(damaged[0])
        raise InputError(f"{folder} is damaged: 'fluxres store recover {folder}' saves the rest")
