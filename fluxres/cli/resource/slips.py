"""A reason needs no quotes, so it would swallow whatever else is typed after the targets."""

import functools
import re
from collections.abc import Callable, Iterable
from itertools import pairwise, takewhile

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.client import Client
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.timestamp import parse_time

Find = Callable[[str], Iterable[object]]  # What a word names. It may raise if that is nothing.

_MAX_WORDS = 1000  # Of a reason, that are tried as targets.
_TIME_FLAGS = ("--deadline", "--for", "--duration", "--start", "--at", "--end", "--until")


def guard_reason(parser: Parser) -> None:
    """An order must not go ahead without these flags. Flux's short ones stay text."""
    parser.late_flags = {"--dry-run", "--wait", *_TIME_FLAGS}
    parser.check_rest = _refuse_split_times


def refuse_slips(args: Args, words: list[str], targets: str, find: Find) -> None:
    """Refuse a reason, given as its `words`, that looks like flags or like more targets."""
    if args.is_verbatim or not words:
        return
    for word in words:
        if re.fullmatch(r"(--|[\u2013\u2014])[A-Za-z][\w=-]*|-w", word):  # Mail makes long dashes.
            raise UsageError(
                f"{quote(word)} looks like a flag, and would be part of the reason: put flags "
                "first (see --help), or put -- before a reason that has such a word"
            )
    named = list(takewhile(lambda word: _found(find, word, targets), words[:_MAX_WORDS]))
    # A host may be called "spare", and then a reason may well begin with that word.
    is_slip = named == words or any(char.isdigit() for word in named for char in word)
    if is_slip and not _found(find, ",".join(named), targets) <= _found(find, targets, targets):
        joined = ",".join([targets, *" ".join(named).replace(",", " ").split()])
        raise UsageError(
            f"{quote(' '.join(named))} would be taken as the reason, not as targets: write "
            f"{brief(joined, 200)} for them all, or put -- before the reason"
        )


def _found(find: Find, word: str, targets: str) -> set[object]:
    """Empty if `word` is no target. After hosts, a number is text, such as that of a ticket."""
    if _is_ranks(word) and not _is_ranks(targets):
        return set()
    try:
        return set(find(word))
    except (OSError, InputError):
        return set()


def _is_ranks(word: str) -> bool:
    return bool(re.fullmatch(r"[][0-9, -]+", word))


def host_finder(client: Client) -> Find:
    """It asks the instance once, when it is first used."""

    @functools.cache
    def nodes() -> Nodes:
        summary = client.rpc("resource.summary")
        return Nodes(IdSet.parse(summary["ranks"]), Hostlist.parse(summary["nodelist"]))

    return lambda word: nodes().resolve(word)


def item_finder(items: Iterable[str]) -> Find:
    known = {item.lower() for item in items}

    def find(word: str) -> set[str]:
        named = {item.rpartition(":")[2] for item in word.lower().replace(",", " ").split()}
        return named if named <= known else set()

    return find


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
        parse_time(text, 2e9, ahead=True)
    except InputError:
        return False
    return True
