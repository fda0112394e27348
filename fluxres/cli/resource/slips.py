"""A reason needs no quotes, so it would swallow whatever else is typed after the targets."""

import contextlib
import re
from collections.abc import Callable
from itertools import pairwise, takewhile

from fluxres.cli.arguments import Parser, UsageError
from fluxres.cli.output import warn
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.moments import parse_moment
from fluxres.model.nodes import Nodes

_TIME_FLAGS = ("--deadline", "--for", "--duration", "--start", "--at", "--end", "--until")


def guard_reason(parser: Parser) -> None:
    """An order must not go ahead without these flags. Flux's own stay text, as in Flux."""
    parser.late_flags = {"--dry-run", "--wait", *_TIME_FLAGS}
    parser.check_rest = _refuse_split_times


def warn_of_slips(words: list[str], find: Callable[[str], object]) -> None:
    """`words` are those of the reason. `find` raises for a word that is no target."""
    for word in words:
        if re.fullmatch(r"(--|[\u2013\u2014])[A-Za-z][\w=-]*|-w", word):  # Mail makes long dashes.
            warn(f"{quote(word)} is taken as part of the reason: see --help for the flags")
    if words and re.fullmatch(r"\S*[A-Za-z]\S*[0-9]\S*", words[0][:256]):  # Most cost no request.
        with contextlib.suppress(OSError, InputError):
            find(words[0])
            warn(f"{quote(words[0])} is taken as the reason: join targets with commas")


def find_hosts(client: Client, word: str) -> IdSet:
    return Nodes.numbered(Hostlist.parse(client.rpc("resource.summary")["nodelist"])).resolve(word)


def _refuse_split_times(typed: list[str]) -> None:
    """`--start sat 6am` would mean midnight, for the reason "6am"."""
    words = [part for word in takewhile("--".__ne__, typed) for part in word.split("=", 1)]
    for (flag, value), (_, more) in pairwise(pairwise(words)):
        if flag not in _TIME_FLAGS or not more[:1].isalnum():
            continue
        if more.lower() in ("utc", "gmt") or _is_time(f"{value} {more}"):
            raise UsageError(
                f"{quote(more)} seems to belong to {flag}: write {flag} {quote(f'{value} {more}')}"
            )


def _is_time(text: str) -> bool:
    try:
        parse_moment(text, 2e9, ahead=True)
    except InputError:
        return False
    return True
