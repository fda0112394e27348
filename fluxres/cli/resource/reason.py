"""Catches typing mistakes that would otherwise end up in the reason of a drain.

A reason needs no quotes, so it takes in whatever follows the targets: a late flag, a second host,
or the second word of a time.
"""

import functools
import re
from collections.abc import Callable, Iterable
from itertools import pairwise, takewhile

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import nodes_in
from fluxres.client import Client
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.timestamp import parse_time

Find = Callable[[str], Iterable[object]]  # Looks up the targets that a word names. It may raise.

_MAX_WORDS = 1000  # So many words of a reason are tried as targets.
_TIME_FLAGS = ("--deadline", "--for", "--duration", "--start", "--at", "--end", "--until")


def allow_late_flags(parser: Parser) -> None:
    """Accept --dry-run, --wait and times after the targets too. Flux's short flags stay text."""
    parser.late_flags = {"--dry-run", "--wait", *_TIME_FLAGS}
    parser.check_rest = _refuse_split_times


def check_reason(args: Args, words: list[str], targets: str, find: Find) -> None:
    """Refuse a reason, given as its `words`, that looks like flags or like more targets."""
    if args.is_verbatim or not words:
        return
    for word in words:  # A command that was pasted from mail may have a long dash for --.
        if re.fullmatch(r"(--|[\u2013\u2014])[A-Za-z][\w=-]*|-w", word):
            raise UsageError(
                f"{quote(word)} looks like a flag, and would be part of the reason: put flags "
                "first (see --help), or put -- before a reason that has such a word"
            )
    named = list(takewhile(lambda word: _found(find, word, targets), words[:_MAX_WORDS]))
    # A host may be called "spare", and then a reason may well begin with that word.
    is_mistake = named == words or any(char.isdigit() for word in named for char in word)
    if is_mistake and not _found(find, ",".join(named), targets) <= _found(find, targets, targets):
        joined = ",".join([targets, *" ".join(named).replace(",", " ").split()])
        raise UsageError(
            f"{quote(' '.join(named))} would be taken as the reason, not as targets: write "
            f"{brief(joined, 200)} for them all, or put -- before the reason"
        )


def names_targets(find: Find, word: str) -> bool:
    return bool(_found(find, word, word))


def _found(find: Find, word: str, targets: str) -> set[object]:
    """The targets that `word` names. After host names, a number is text, such as a ticket's."""
    if _is_ranks(word) and not _is_ranks(targets):
        return set()
    try:
        return set(find(word))
    except (OSError, InputError):
        return set()


def _is_ranks(word: str) -> bool:
    return bool(re.fullmatch(r"[][0-9, -]+", word))


def host_finder(client: Client) -> Find:
    """Looks up ranks and hosts. The instance is asked once, at the first lookup."""
    nodes = functools.cache(lambda: nodes_in(client.rpc("resource.summary")))
    return lambda word: nodes().resolve(word)


def item_finder(items: Iterable[str]) -> Find:
    known = {item.lower() for item in items}

    def find(word: str) -> set[str]:
        named = {item.rpartition(":")[2] for item in word.lower().replace(",", " ").split()}
        return named if named <= known else set()

    return find


def _refuse_split_times(typed: list[str]) -> None:
    """Refuse `--start sat 6am`, which would mean midnight with the reason "6am"."""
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
