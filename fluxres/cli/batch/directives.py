"""Reads a script's `#flux:` lines (RFC 36)."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.errors import InputError, located, quote

_SENTINEL = re.compile(r"(?P<prefix>[^\w]*)(?:flux|FLUX):")
# A word is made of these pieces. A triple quote takes all up to its end as it stands.
_PIECE = re.compile(
    r"""(?P<space>\s+) | (?P<comment>\#.*)
      | (?P<triple>'''|\"\"\")(?P<literal>(?s:.*?))(?P=triple)(?!['"])
      | (?P<plain>'[^']*' | "(?:[^"\\]|\\.)*" | \\. | [^\s'"\\\#]+)""",
    re.VERBOSE,
)


class Directive(NamedTuple):
    line: int
    words: list[str]  # Flags of `fluxres batch`.


def flux_directives(script: str) -> Iterator[Directive]:
    lines = _directive_lines(script)
    for number, text in lines:
        with located(f"line {number}"):
            quotes = _open_quotes(text)
            whole = text.rstrip() + _block(lines, quotes) + quotes if quotes else text
            if words := split_words(whole):
                yield Directive(number, words)


def _directive_lines(script: str) -> Iterator[tuple[int, str]]:
    """The number of each directive's line, and its text after the sentinel."""
    first, stopped_at = None, 0
    for number, line in enumerate(script.split("\n"), 1):
        if (match := _SENTINEL.match(line)) is None:
            if first and line.strip() and not line.startswith(first["prefix"].rstrip()):
                stopped_at = stopped_at or number
        elif stopped_at:
            raise InputError(
                f"line {number}: the directives ended at line {stopped_at}: move this one up"
            )
        elif (first := first or match)[0] != match[0]:
            raise InputError(
                f"line {number} begins with {quote(match[0])}, and earlier directives with "
                f"{quote(first[0])}: write them all alike"
            )
        else:
            yield number, line[match.end() :]


def _open_quotes(text: str) -> str:
    """The triple quote that ends `text` and opens a block, if there is one."""
    end = text.rstrip()[-3:]
    return end if end in ("'''", '"""') and text.count(end) % 2 else ""


def _block(lines: Iterator[tuple[int, str]], quotes: str) -> str:
    body: list[str] = []
    for _, text in lines:
        if text.rstrip().endswith(quotes):
            # The indentation of the closing quotes counts too.
            return textwrap.dedent("\n".join([*body, text.rstrip()])).removesuffix(quotes)
        body.append(text)
    raise InputError(f"the {quotes} is never closed: end a later directive with it")


def split_words(text: str) -> list[str]:
    """As a POSIX shell would, with triple quotes too."""
    words, in_a_word, at = list[str](), False, 0
    while at < len(text):
        if (piece := _PIECE.match(text, at)) is None:
            raise InputError(f"a quote in {quote(text.strip())} is never closed: close it")
        if piece["comment"] and not in_a_word:
            break
        at = at + 1 if piece["comment"] else piece.end()
        if not piece["space"]:
            plain = "".join(shlex.split(piece["plain"])) if piece["plain"] else "#"
            value = piece["literal"] if piece["triple"] else plain
            words.append(words.pop() + value if in_a_word else value)
        in_a_word = not piece["space"]
    return words
