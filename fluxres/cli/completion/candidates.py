"""Finds the words that could complete a command line, from the commands' own parsers.

An argument's metavar says what kind of value it takes: see `_value` here, and `_SOURCES` in
lookup.py.
"""

import argparse
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fluxres.cli import arguments
from fluxres.cli.arguments import scheduler
from fluxres.cli.commands import FLUXRES, Command, Group
from fluxres.cli.completion import lookup

MAX_WORDS = 99  # With 100 candidates or more, bash asks before it lists them.


class Candidates(NamedTuple):
    kind: (
        str  # words, stems (prefixes of words), or for the shell to find: files, folders, commands
    )
    typed: str
    words: Mapping[str, str] = {}  # Each candidate begins with `typed`, and maps to its help.


def complete(line: str) -> Candidates:
    """The candidates for the last word of `line`, which ends at the cursor."""
    *before, typed = _split(line)
    if not typed.isprintable():
        return Candidates("words", "")
    return _after(before[1:], typed)


def _split(line: str) -> list[str]:
    """Split a line as a shell does. The last word may be empty, or have an open quote."""
    lexer = shlex.shlex(f"{line}x", posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        words.extend(lexer)
    except ValueError:
        words.append(lexer.token)
    return [*words[:-1], words[-1][:-1]]


def _after(before: list[str], typed: str) -> Candidates:
    """The candidates for `typed`, given the words between `fluxres` and it."""
    entry: Command | Group = FLUXRES
    before = before[1:] if before[:1] == ["help"] else before
    path: list[str] = []
    while isinstance(entry, Group):
        if not before:
            members = {key: member.summary for key, member in entry.members.items()}
            flags = {"--help": ""} | ({} if path else {"--version": ""})
            return _matching(typed, flags if typed.startswith("-") else members)
        if not (key := entry.find(before.pop(0))):
            return Candidates("words", typed)
        entry = entry.members[key]
        path.append(key)
    name = " ".join(path)
    return _in_command(name, entry.load(name)[0], before, typed)


def _in_command(name: str, parser: arguments.Parser, before: list[str], typed: str) -> Candidates:
    """The candidates for `typed`, given the command's arguments before it."""
    flags = {f: a for f, a in parser.flags.items() if a.help != argparse.SUPPRESS}
    plain: list[str] = []
    wants_value, flags_ended = None, False
    for word in before:
        if wants_value:
            wants_value = None
        elif flags_ended or not word.startswith("-"):
            plain.append(word)
            flags_ended |= bool(parser.rest_name) and len(plain) > parser.words_before_rest
        elif word == "--":
            flags_ended = True
        elif parser.takes_next(word, "-"):
            wants_value = flags.get(word if word.startswith("--") else f"-{word[-1]}")
    if wants_value:
        return _value(name, wants_value, _metavar(wants_value), plain, "", typed)
    if typed.startswith("-") and not flags_ended:
        flag, equals, _ = typed.partition("=")
        if equals and flag in flags:
            return _value(name, flags[flag], _metavar(flags[flag]), plain, f"{flag}=", typed)
        return _matching(typed, {flag: action.help or "" for flag, action in flags.items()})
    at = len(plain)
    for action in parser.positionals:
        if at == 0 or action.nargs in ("*", "+"):
            metavars = _metavar(action).split()
            metavar = metavars[min(at, len(metavars) - 1)]
            if (given := at - len(metavars) + 1) > 0 and "COMMAND" in metavar:
                ours = os.path.basename(plain[-given]) == "fluxres"
                return _after(plain[-given:][1:], typed) if ours else Candidates("files", typed)
            return _value(name, action, metavar, plain, "", typed)
        at -= 1
    return Candidates("words", typed)


def _metavar(action: argparse.Action) -> str:
    return str(action.metavar or action.dest.upper())


def _value(
    name: str, action: argparse.Action, metavar: str, plain: list[str], lead: str, typed: str
) -> Candidates:
    """The candidates for an argument's value. Each starts with `lead`, such as `--format=`."""
    kinds = set(re.findall("[A-Z]+", metavar))
    if kinds & {"FILE", "PATH"} or (action.type is scheduler and "/" in typed):
        return Candidates("files", typed)
    if kinds & {"DIR", "COMMAND"}:
        return Candidates("folders" if "DIR" in kinds else "commands", typed)
    lead = typed[: max(len(lead), typed.rfind(",") + 1)]
    if lead.count("[") > lead.count("]"):
        return Candidates("words", typed)
    suggestions = getattr(action.type, "suggestions", None)
    found: Iterable[str] = suggestions or lookup.names_for(name, kinds, plain)
    already = set(re.split("[,=]", lead))
    return _matching(typed, {f"{lead}{word}": "" for word in found if word not in already})


def _matching(typed: str, words: Mapping[str, str]) -> Candidates:
    """The words that begin with `typed`. If there are too many, their prefixes are offered."""
    found = {w: meaning for w, meaning in words.items() if w.startswith(typed) and w.isprintable()}
    if len(found) <= MAX_WORDS:
        return Candidates("words", typed, found)
    length = len(typed) + 1
    while len({word[: length + 1] for word in found}) <= MAX_WORDS:
        length += 1
    return Candidates("stems", typed, {word[:length]: "" for word in found})
