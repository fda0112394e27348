"""The parser that every command uses, and the types and flags that commands share."""

import argparse
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from fluxres.model.duration import parse_span, parse_typed_duration
from fluxres.model.errors import InputError, ambiguous, brief, quote

if TYPE_CHECKING:  # Every command imports this file, and many need neither.
    from fluxres.model.hostlist import Hostlist
    from fluxres.model.idset import IdSet

T = TypeVar("T")
Args = argparse.Namespace

_MAX_HOST_FILE_BYTES = 32 * 2**20
_MAX_NUMBER = 2**24 - 1  # The largest rank.

# Our messages are in English, so argparse need not search the disk for translations of its own.
vars(argparse)["_"] = lambda message: message


class UsageError(Exception):
    """The command line is wrong. The command exits with status 2."""


class Parser(argparse.ArgumentParser):
    """An argparse parser that fails in one line, and can leave a command's last words unparsed."""

    def __init__(self, name: str, description: str, example: str, notes: str = "") -> None:
        self.example, self.notes = example, notes
        self.flags: dict[str, argparse.Action] = {}  # By each spelling, such as -s and --size.
        self.positionals: list[argparse.Action] = []
        self.rest_name, self.words_before_rest = "", 0  # See `add_rest`.
        self.late_flags = set[str]()  # Flags that may also stand among the rest, unless after --.
        self._only_after_equals = set[str]()  # See `add_optional_value`.
        self.check_rest: Callable[[list[str]], None] | None = None  # It gets every word as typed.
        super().__init__(
            prog=name,
            description=description,
            epilog=f"example:\n{example}".replace("\n", "\n  "),
            # argparse makes a formatter for each argument. A fixed width spares it slow imports.
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=80),
            allow_abbrev=False,
        )

    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        more = f"\nThe rare cases are in 'man {self.prog.replace(' ', '-')}'.\n"
        return super().format_help() + more * bool(self.notes)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{brief(message, 400)} (see '{self.prog} --help')")

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        return self.record(super().add_argument(*names, **options))

    def record(self, action: argparse.Action) -> argparse.Action:
        """Make an argument known to `read` and to completion. Call it for one added to a group."""
        self.flags |= dict.fromkeys(action.option_strings, action)
        if not action.option_strings:
            self.positionals.append(action)
        return action

    def add(self, usage: str, help: str, **options: Any) -> None:
        """Add an argument with a value. `usage` is its names and metavar: `-s --size N`."""
        *names, metavar = usage.split()
        self.add_argument(*names, metavar=metavar, help=help, **options)

    def add_flag(self, *names: str, help: str) -> None:
        self.add_argument(*names, action="store_true", help=help)

    def add_optional_value(self, usage: str, help: str, *, const: str) -> None:
        """Add a flag that may have a value after '='. The next word is never its value."""
        self.add(usage, help, nargs="?", const=const)
        self._only_after_equals.update(usage.split()[:-1])

    def add_json(self) -> None:
        self.add_flag("--json", help="print JSON")

    def add_no_header(self) -> None:
        self.add_flag("-n", "--no-header", help="leave out the header")

    def add_color(self, names: str = "-L --color") -> None:
        default = "never" if os.environ.get("NO_COLOR") else "auto"
        when, help = one_of(["auto", "always", "never"]), "auto (the default), always or never"
        self.add(f"{names} WHEN", help, nargs="?", const="always", default=default, type=when)

    def add_rank(self) -> None:
        self.add("-r --rank TARGET", "ask this rank's or host's broker, not your own")

    def add_rest(self, name: str, metavar: str, *, help: str, after: int = 0) -> None:
        """Add a last argument whose words are kept as typed, such as a command or a reason.

        Flags end at the first plain word. With `after`, they may also follow that many plain words.
        """
        self.rest_name, self.words_before_rest = name, after
        self.add_argument(name, nargs="*", metavar=metavar, help=help)

    def read(self, words: list[str]) -> Args:
        """Parse the words that follow the command's name."""
        if not self.rest_name:
            words = self._attach_past_times(words)
            return self.parse_args(words) if "--" in words else self.parse_intermixed_args(words)
        options, plain, at = list[str](), list[str](), 0
        while at < len(words) and len(plain) <= self.words_before_rest and words[at] != "--":
            word, at = words[at], at + 1
            if self._is_plain(word, is_first=not plain):
                plain.append(word)
            elif at < len(words) and self.takes_next(word, words[at]):
                options, at = [*options, word, words[at]], at + 1
            else:
                options.append(word)
        is_verbatim = words[at : at + 1] == ["--"] and len(plain) <= self.words_before_rest
        if is_verbatim:
            plain += words[at + 1 :]
        else:
            self._pick_late_flags(iter(words[at:]), options, plain)
        args = self.parse_args(options)
        if self.check_rest:
            self.check_rest(words)
        setattr(args, self.rest_name, plain)
        args.is_verbatim = is_verbatim  # Whether -- came before the rest.
        return args

    def takes_next(self, word: str, following: str) -> bool:
        """Whether `following` is the value of the flag `word`. Short flags may be joined: -lN 2."""
        if word in self._only_after_equals:
            return False
        names = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        actions = [self.flags.get(name) for name in names]
        without_value = (0, "?") if following.startswith("-") else (0,)
        takes_value = [a is not None and a.nargs not in without_value for a in actions]
        return takes_value[-1] and not any(takes_value[:-1])

    def _attach_past_times(self, words: list[str]) -> list[str]:
        """Turn `--since -30d` into `--since=-30d`, because argparse takes -30d for a flag."""
        result: list[str] = []
        for word in words:
            flag = self.flags.get(result[-1]) if result else None
            if flag and flag.type is past_time and re.match("-[0-9.]", word):
                result[-1] += f"={word}"
            else:
                result.append(word)
        return result

    def _pick_late_flags(self, words: Iterator[str], options: list[str], plain: list[str]) -> None:
        """Add the late flags among `words` to `options`, and the other words to `plain`."""
        for word in words:
            name, equals, _ = word.partition("=")
            if name in self.late_flags and (action := self.flags.get(name)):
                options += [word, *islice(words, action.nargs != 0 and not equals)]
            else:
                plain.append(word)

    def _is_plain(self, word: str, *, is_first: bool) -> bool:
        """Whether `word` is no flag. One with a space is plain, except a value as in -o'{a} b'."""
        if " " in word.partition("=")[0]:
            return not (is_first and word[:2] in self.flags)
        return not word.startswith("-") or word == "-"


def typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Make `parse` an argparse type, whose InputError is shown with its own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def suggesting(words: Collection[str], parse: Callable[[str], T]) -> Callable[[str], T]:
    """Like `typed`, for a value that the shell's completion fills in from `words`."""
    convert = typed(parse)
    convert.__dict__["suggestions"] = words
    return convert


def whole_number(least: int, most: int = _MAX_NUMBER) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if re.fullmatch("-?[0-9]{1,19}", text.strip()) and least <= int(text) <= most:
            return int(text)
        raise InputError(f"{quote(text)} is not a whole number from {least} to {most}")

    return typed(parse)


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise InputError(f"no {quote(text)} here: use one of {', '.join(choices)}")

    return suggesting(choices, parse)


def _path(text: str) -> str:
    if not text:
        raise InputError("the path is empty: name a file or a folder")
    return text


def _idset(text: str) -> "IdSet":
    from fluxres.model.idset import IdSet

    return IdSet.parse(text, strict=False)


def _host(text: str) -> str:
    from fluxres.model.hostlist import Hostlist

    if len(hosts := Hostlist.parse(text)) != 1:
        raise InputError(f"{quote(text)} names {len(hosts)} hosts: name one")
    return hosts[0]


def host_file(source: str) -> str | None:
    """The host list in the file that `source` names, or None if `source` names no file.

    '-' is stdin. A source with a slash is a path, unless it has a range as in /dev/sd[1-3].
    """
    if source == "-" or ("/" in source and not set(source) & set("[\n")):
        from fluxres.config.files import opened, read_text
        from fluxres.model.hostfile import hosts_in

        with opened(source) as file:
            return hosts_in(read_text(file, _MAX_HOST_FILE_BYTES))
    # A file called n1 is probably named after a host. A file called hosts could be either.
    if os.path.isfile(source) and not source[-1].isdigit():
        raise ambiguous(source, {f"./{source}": "the file", f"'{source},'": "a host of that name"})
    return None


def _hostlist(source: str) -> "Hostlist":
    from fluxres.model.hostfile import hosts_in
    from fluxres.model.hostlist import Hostlist

    text = host_file(source)
    return Hostlist.parse(hosts_in(source) if text is None else text)


def _scheduler(text: str) -> str:
    """A scheduler's name or file. A path is made absolute, for a broker that works elsewhere."""
    from fluxres.model.schedspec import is_path, join_spec, split_spec

    name, params = split_spec(text)
    if not name:
        raise InputError("name a scheduler: fcfs, backfill, topo, a file, or none")
    if is_path(name):
        return join_spec(os.path.abspath(name), params)
    if params and name.lower().partition(":")[0] in ("none", "flux"):
        raise InputError(f"{quote(name)} takes no parameters: leave them out")
    return "none" if name.lower() == "none" else join_spec(name, params)


def _time(text: str, *, ahead: bool, is_end: bool = False) -> float:
    from fluxres.model.timestamp import parse_time

    return parse_time(text, time.time(), ahead=ahead, is_end=is_end)


host = typed(_host)
duration = typed(parse_typed_duration)
hostlist = typed(_hostlist)
idset = typed(_idset)
path = typed(_path)

scheduler = suggesting(("backfill", "conservative", "easy", "fcfs", "topo", "none"), _scheduler)
span = typed(parse_span)
deadline = typed(partial(_time, ahead=True, is_end=True))
future_time = typed(partial(_time, ahead=True))
past_time = typed(partial(_time, ahead=False))


def add_conf(parser: Parser) -> None:
    parser.add(
        "--conf KEY=VALUE",
        "set one config key; VALUE is TOML, else a string",
        action="append",
        default=[],
    )


def add_site(parser: Parser) -> None:
    """Add the flags that describe an instance's resources, except --config."""
    parser.add("--hosts HOSTLIST", "name the ranks, in order; or ./FILE", type=hostlist)
    add_conf(parser)
    add_hwloc_xml(parser)


def add_hwloc_xml(parser: Parser) -> None:
    parser.add(
        "--hwloc-xml FILE|DIR",
        "give every rank this topology, or DIR/RANK.xml, in place of this machine's",
        type=path,
    )
