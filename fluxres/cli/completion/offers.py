"""What may stand at the end of a command line, by the commands' own parsers.

An argument's metavar says what it is: see `_value` here, and `_SOURCES` in names.py.
"""

import argparse
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fluxres.cli import arguments
from fluxres.cli.commands import FLUXRES, Command, Group
from fluxres.cli.completion import names

MAX_WORDS = 99  # From 100 on, bash asks before it lists them.


class Offer(NamedTuple):
    kind: str  # words, stems (beginnings of words), or the shell's files, folders or commands.
    typed: str
    words: Mapping[str, str] = {}  # Each begins with `typed`, and has its meaning.


def complete(line: str) -> Offer:
    """`line` ends at the cursor."""
    *before, typed = _split(line)
    if not typed.isprintable():
        return Offer("words", "")
    return _after(before[1:], typed)


def _split(line: str) -> list[str]:
    """The last word is the one being typed. It may be empty, or have an open quote."""
    lexer = shlex.shlex(f"{line}x", posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        words.extend(lexer)
    except ValueError:
        words.append(lexer.token)
    return [*words[:-1], words[-1][:-1]]


def _after(before: list[str], typed: str) -> Offer:
    entry: Command | Group = FLUXRES
    before = before[1:] if before[:1] == ["help"] else before
    path: list[str] = []
    while isinstance(entry, Group):
        if not before:
            members = {key: member.summary for key, member in entry.members.items()}
            flags = {"--help": ""} | ({} if path else {"--version": ""})
            return _matching(typed, flags if typed.startswith("-") else members)
        if not (key := entry.find(before.pop(0))):
            return Offer("words", typed)
        entry = entry.members[key]
        path.append(key)
    name = " ".join(path)
    return _in_command(name, entry.load(name)[0], before, typed)


def _in_command(name: str, parser: arguments.Parser, before: list[str], typed: str) -> Offer:
    flags = {f: a for f, a in parser._option_string_actions.items() if a.help != argparse.SUPPRESS}
    plain: list[str] = []
    wants_value, flags_ended = None, False
    for word in before:
        if wants_value:
            wants_value = None
        elif flags_ended or not word.startswith("-"):
            plain.append(word)
            flags_ended |= bool(parser._rest) and len(plain) > parser._words_before_rest
        elif word == "--":
            flags_ended = True
        elif parser._takes_next(word, "-"):
            wants_value = flags.get(word if word.startswith("--") else f"-{word[-1]}")
    if wants_value:
        return _value(name, wants_value, _metavar(wants_value), plain, "", typed)
    if typed.startswith("-") and not flags_ended:
        flag, equals, _ = typed.partition("=")
        if equals and flag in flags:
            return _value(name, flags[flag], _metavar(flags[flag]), plain, f"{flag}=", typed)
        return _matching(typed, {flag: action.help or "" for flag, action in flags.items()})
    at = len(plain)
    for action in (action for action in parser._actions if not action.option_strings):
        if at == 0 or action.nargs in ("*", "+"):
            metavars = _metavar(action).split()
            metavar = metavars[min(at, len(metavars) - 1)]
            if (given := at - len(metavars) + 1) > 0 and "COMMAND" in metavar:
                ours = os.path.basename(plain[-given]) == "fluxres"
                return _after(plain[-given:][1:], typed) if ours else Offer("files", typed)
            return _value(name, action, metavar, plain, "", typed)
        at -= 1
    return Offer("words", typed)


def _metavar(action: argparse.Action) -> str:
    return str(action.metavar or action.dest.upper())


def _value(
    name: str, action: argparse.Action, metavar: str, plain: list[str], lead: str, typed: str
) -> Offer:
    kinds = set(re.findall("[A-Z]+", metavar))
    if kinds & {"FILE", "PATH"} or (action.type is arguments.scheduler and "/" in typed):
        return Offer("files", typed)
    if kinds & {"DIR", "COMMAND"}:
        return Offer("folders" if "DIR" in kinds else "commands", typed)
    lead = typed[: max(len(lead), typed.rfind(",") + 1)]
    if lead.count("[") > lead.count("]"):
        return Offer("words", typed)
    choices = getattr(action, "offers", None) or getattr(action.type, "choices", None)
    if action.type is arguments.scheduler:
        choices = ("backfill", "fcfs", "topo", "none")
    found: Iterable[str] = choices or names.ask(name, kinds, plain)
    already = set(re.split("[,=]", lead))
    return _matching(typed, {f"{lead}{word}": "" for word in found if word not in already})


def _matching(typed: str, words: Mapping[str, str]) -> Offer:
    """Too many words are cut to as long a beginning as leaves few enough to choose from."""
    found = {w: meaning for w, meaning in words.items() if w.startswith(typed) and w.isprintable()}
    if len(found) <= MAX_WORDS:
        return Offer("words", typed, found)
    length = len(typed) + 1
    while len({word[: length + 1] for word in found}) <= MAX_WORDS:
        length += 1
    return Offer("stems", typed, {word[:length]: "" for word in found})
