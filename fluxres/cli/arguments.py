"""Argument parsing that fails in one line, and the arguments that commands share."""

import argparse
import os
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import NoReturn, TypeVar

from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, ambiguous, brief, quote
from fluxres.model.hostfile import hosts_in
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import MAX_ID, IdSet
from fluxres.model.timestamp import parse_time

T = TypeVar("T")
Args = argparse.Namespace

_MAX_HOST_FILE_BYTES = 32 * 2**20


class UsageError(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str, example: str) -> None:
        super().__init__(
            prog=name,
            description=description,
            epilog=f"example:\n{example}".replace("\n", "\n  "),
            # argparse makes one for each argument, and finding the width takes heavy imports.
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=80),
            allow_abbrev=False,
        )
        self._rest, self._words_before_rest = "", 0
        self.late_flags = set[str]()  # These count among the words of `add_rest` too, but after --.
        self.check_rest: Callable[[list[str]], None] | None = None  # Given every word as typed.

    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{brief(message, 400)} (see '{self.prog} --help')")

    def add_flag(self, *names: str, help: str) -> None:
        self.add_argument(*names, action="store_true", help=help)

    def add_json(self) -> None:
        self.add_flag("--json", help="print JSON")

    def add_color(self) -> None:
        self.add_argument(
            "-L",
            "--color",
            nargs="?",
            const="always",
            default="never" if os.environ.get("NO_COLOR") else "auto",
            type=one_of(["auto", "always", "never"]),
            metavar="WHEN",
            help="auto (the default), always or never",
        )

    def add_rank(self) -> None:
        self.add_argument(
            "-r", "--rank", metavar="TARGET", help="ask this rank's or host's broker, not your own"
        )

    def add_rest(self, name: str, metavar: str, *, help: str, after: int = 0) -> None:
        """Words taken as they are. Options end at the first plain word, past `after` of them."""
        self._rest, self._words_before_rest = name, after
        self.add_argument(name, nargs="*", metavar=metavar, help=help)

    def read(self, words: list[str]) -> Args:
        if not self._rest:
            return self.parse_args(words) if "--" in words else self.parse_intermixed_args(words)
        options, plain, at = list[str](), list[str](), 0
        while at < len(words) and len(plain) <= self._words_before_rest and words[at] != "--":
            word, at = words[at], at + 1
            if self._is_plain(word, is_first=not plain):
                plain.append(word)
            elif at < len(words) and self._takes_next(word, words[at]):
                options, at = [*options, word, words[at]], at + 1
            else:
                options.append(word)
        is_verbatim = words[at : at + 1] == ["--"] and len(plain) <= self._words_before_rest
        if is_verbatim:
            plain += words[at + 1 :]
        else:
            self._sort_rest(iter(words[at:]), options, plain)
        args = self.parse_args(options)
        if self.check_rest:
            self.check_rest(words)
        setattr(args, self._rest, plain)
        args.is_verbatim = is_verbatim  # Whether -- came before the rest.
        return args

    def _sort_rest(self, words: Iterator[str], options: list[str], plain: list[str]) -> None:
        for word in words:
            name, equals, _ = word.partition("=")
            if name in self.late_flags and (action := self._option_string_actions.get(name)):
                options += [word, *islice(words, action.nargs != 0 and not equals)]
            else:
                plain.append(word)

    def _is_plain(self, word: str, *, is_first: bool) -> bool:
        """A space makes a word plain, unless it can be in a flag's value, as in -o'{a} {b}'."""
        if " " in word.partition("=")[0]:
            return not (is_first and word[:2] in self._option_string_actions)
        return not word.startswith("-") or word == "-"

    def _takes_next(self, word: str, following: str) -> bool:
        """Short flags may be run together, as in -lN 2."""
        names = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        actions = [self._option_string_actions.get(name) for name in names]
        without_value = (0, "?") if following.startswith("-") else (0,)
        takes_value = [a is not None and a.nargs not in without_value for a in actions]
        return takes_value[-1] and not any(takes_value[:-1])


def typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Let argparse show the parser's own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def whole_number(least: int, most: int = MAX_ID) -> Callable[[str], int]:
    def parse(text: str) -> int:
        digits = text.strip().removeprefix("-")
        if (
            digits.isascii()
            and digits.isdigit()
            and len(digits) < 20
            and least <= int(text) <= most
        ):
            return int(text)
        raise InputError(f"{quote(text)} is not a whole number from {least} to {most}")

    return typed(parse)


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise InputError(f"no {quote(text)} here: use one of {', '.join(choices)}")

    convert = typed(parse)
    convert.__dict__["choices"] = choices  # For the shell's completion.
    return convert


def _path(text: str) -> str:
    if not text:
        raise InputError("the path is empty: name a file or a folder")
    return text


def _host(text: str) -> str:
    if len(hosts := Hostlist.parse(text)) != 1:
        raise InputError(f"{quote(text)} names {len(hosts)} hosts: name one")
    return hosts[0]


def host_file(source: str) -> str | None:
    """The host list in the file that `source` names, or None if it names no file.

    '-' is stdin. A path is told from a host by its slash, unless it has a range as in /dev/sd[1-3].
    """
    if source == "-" or ("/" in source and not set(source) & set("[\n")):
        from fluxres.config.files import opened, read_text

        with opened(source) as file:
            return hosts_in(read_text(file, _MAX_HOST_FILE_BYTES))
    # Files are often named after hosts, such as n1, and host files seldom end in a number.
    if os.path.isfile(source) and not source[-1].isdigit():
        raise ambiguous(source, {f"./{source}": "the file", f"'{source},'": "a host of that name"})
    return None


def _hostlist(source: str) -> Hostlist:
    text = host_file(source)
    return Hostlist.parse(hosts_in(source) if text is None else text)


def _deadline(text: str) -> float:
    return parse_time(text, time.time(), ahead=True, is_end=True)


deadline = typed(_deadline)
host = typed(_host)
duration = typed(parse_typed_duration)
hostlist = typed(_hostlist)
idset = typed(lambda text: IdSet.parse(text, strict=False))
path = typed(_path)


def scheduler(text: str) -> str:
    """A file's path is made absolute, since the broker's working folder may be another."""
    name = text.strip()
    if not name:
        raise argparse.ArgumentTypeError("name a scheduler: fcfs, backfill, topo, a file, or none")
    if "/" in name or name.partition(":")[0].endswith(".py"):
        return os.path.abspath(name)
    return "none" if name.lower() == "none" else name


def add_conf(parser: Parser) -> None:
    parser.add_argument(
        "--conf",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set one config key; VALUE is TOML, else a string",
    )


def add_site(parser: Parser) -> None:
    """The flags that say what an instance's resources are, but for the config's path."""
    add = parser.add_argument
    add("--hosts", type=hostlist, metavar="HOSTLIST", help="name the ranks, in order; or ./FILE")
    add_conf(parser)
    add_hwloc_xml(parser)


def add_hwloc_xml(parser: Parser) -> None:
    parser.add_argument(
        "--hwloc-xml",
        type=path,
        metavar="FILE|DIR",
        help="give every rank this topology, or DIR/RANK.xml, in place of this machine's",
    )
