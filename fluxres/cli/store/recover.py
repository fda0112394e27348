"""Save all that can be read of a damaged state folder into a new one. The original is kept."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.store import new_folder, recover_into, stores_in, tell_problems
from fluxres.cli.store.check import add_folder, folder_of
from fluxres.model.errors import inert

EXAMPLE = "fluxres store recover /var/lib/fluxres --to /var/lib/fluxres.new"
NOTES = """
A lost event before the checkpoint is a hole in history. A lost drain or undrain after it is undone,
but a drain or a grant that can still be read is kept. Without the resource checkpoint, drains are
replayed from history; joins, removals, reloads, windows and changes to pools must be made again.
Queued jobs are held, since they may have run. A lease may be lost, or be back.

Where SQLite gives up, the rows of each whole page are read directly, because SQLite's own recovery
is part of its shell and not of its library.
"""


def configure(parser: Parser) -> None:
    add_folder(parser, "the damaged state folder")
    parser.add_argument(
        "--to", type=arguments.path, metavar="NEW_DIR", help="default: DIR.recovered"
    )


def run(args: Args) -> None:
    if (folder := folder_of(args)) is None:
        raise UsageError("name the damaged state folder")
    stores, target = stores_in(folder), args.to or f"{os.path.abspath(folder)}.recovered"
    with new_folder(target) as draft:
        for path in stores:
            tell_problems(path, recover_into(path, os.path.join(draft, os.path.basename(path))))
    print(inert(f"recovered into {target}: start with it as --statedir, and look over the drains"))
