"""A reason needs no quotes, so it would swallow whatever else is typed after the targets."""

import re
import sys
from collections.abc import Iterable
from itertools import pairwise

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.model.errors import InputError, quote
from fluxres.model.moments import parse_moment

_TIME_FLAGS = ("--deadline", "--for", "--duration", "--start", "--at", "--end", "--until")
_WEIGHTY_FLAGS = ("--dry-run", "--wait", *_TIME_FLAGS)  # An order that lacks them must say so.


def take_late_flags(args: Args) -> None:
    """Move the flags that stand in `args.words` to their place. `args.parser` is the command's."""
    _refuse_split_times(sys.argv)
    parser: Parser = args.parser
    words, flags = args.words, (*parser._option_string_actions, *_WEIGHTY_FLAGS)
    at = next((at for at, word in enumerate(words) if _is_flag(word, flags)), None)
    if at is not None and sys.argv.count("--") == words.count("--"):
        del args.words
        parser.parse_intermixed_args(words[at:], args)
        args.words = words[:at] + args.words


def _is_flag(word: str, flags: Iterable[str]) -> bool:
    """A misspelt one counts, and so is refused. The -f of `rm -f hangs` does not."""
    name = word.partition("=")[0].lower()
    if not re.fullmatch(r"[-\u2013\u2014]+[a-z][a-z_-]{0,20}", name):  # Mail makes long dashes.
        return False
    import difflib

    bare, longs = name.lstrip("-\u2013\u2014"), [f[2:] for f in flags if f.startswith("--")]
    least = 1.0 if name == f"-{bare}" else 0.65
    is_like = re.fullmatch("[fu]*w[fu]*", bare) or difflib.get_close_matches(bare, longs, 1, least)
    if is_like and not word.startswith("-"):
        raise UsageError(f"{quote(word)} begins with a long dash: type -- in its place")
    return bool(is_like)


def _refuse_split_times(typed: list[str]) -> None:
    """`--start sat 6am` would mean midnight, for the reason "6am"."""
    words = [part for word in typed for part in word.split("=", 1)]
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
