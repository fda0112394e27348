"""Parses TOML within a limit of depth, and says how to mend a syntax error."""

import re
from typing import Any

import tomli  # The source of tomllib, compiled: it is three times as fast.

from fluxres._regex import lazy_regex
from fluxres.model.document import nests_deeper
from fluxres.model.errors import InputError

MAX_TOML_DEPTH = 32

_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = lazy_regex(rf"\.[ \t]*+{_KEY}(?:[ \t]*+\.[ \t]*+{_KEY}){{{MAX_TOML_DEPTH}}}")


def parse_toml(text: str) -> dict[str, Any]:
    too_deep = InputError(f"it nests deeper than the limit of {MAX_TOML_DEPTH} levels: flatten it")
    # The parser's time and memory grow with the square of a dotted key's length.
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"line {line}: {too_deep}")
    try:
        table = tomli.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}. {_advice(text, str(error))}") from None
    if nests_deeper(table, MAX_TOML_DEPTH):
        raise too_deep
    return table


def _advice(text: str, problem: str) -> str:
    """Say how to fix a syntax error.

    If it is at a character such as a no-break space or a curly quote, name the character, since the
    author cannot see what is wrong with it.
    """
    if place := re.search(r"line (\d+), column (\d+)\)$", problem):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :].removesuffix("\r")[:1]
        if not (found.isascii() and (found.isprintable() or found == "\t")):
            return f"It has the character {found!a} there: retype it"
    return "Correct it there; strings need quotes"
