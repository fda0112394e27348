"""Print the id of your latest job, or of your latest N."""

import os
import re

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import InputError, quote

EXAMPLE = "fluxres job info $(fluxres job last)"


def _slice(text: str) -> slice:
    if re.fullmatch("[0-9]{1,9}", text := text.strip()):
        return slice(int(text))
    if re.fullmatch(r"\[-?[0-9]{1,9}\]", text):
        return slice(int(text[1:-1]), int(text[1:-1]) + 1 or None)
    if re.fullmatch(r"\[(-?[0-9]{1,9})?(:(-?[0-9]{1,9})?)(:(-?[1-9][0-9]{0,8})?)?\]", text):
        return slice(*(int(part) if part else None for part in text[1:-1].split(":")))
    raise InputError(f"{quote(text)} is neither a number nor a slice such as [1:3]")


def configure(parser: Parser) -> None:
    help = "how many, or a Python slice of your jobs, newest first"
    parser.add("which N", help, nargs="?", type=typed(_slice), default=slice(1))


def run(args: Args) -> None:
    which = args.which
    counts_from_newest = all((part or 0) >= 0 for part in (which.start, which.stop, which.step))
    with JobClient() as client:
        newest = which.stop if counts_from_newest else None
        ids = [row["id"] for row in client.rows(all=True, userid=os.getuid(), newest=newest)]
    if not (ids := ids[::-1][which]):
        raise InputError("you have no such job in this instance")
    print("\n".join(map(str, ids)))
