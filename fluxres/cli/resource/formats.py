"""Named formats: those that are built in, and those of the user's flux-resource config files."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.cli.arguments import Parser
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, inert, quote


class Format(NamedTuple):
    description: str
    text: str


_COUNTS = "{state:>10} ?+:{queue:<5} ?:{propertiesx:<10.10+} {nnodes:>6} +:{ncores:>6} "
_HEALTH = "{state:>12} {color_up}{up:>2}{color_off} {nnodes:>6} "
_SINCE = "{timestamp!d:%b%d %R::<12} {state:<8.8} "
_REASON = "+:{reason:<30.30} {nodelist}"
_WHO = "+:{source:<6} +:{user:<8} "
_TIMERS = "?:{deadline!d:%b%d %R::<11} ?:{until!d:%b%d %R::<11} "
_BUILT_IN = {
    "list": {
        "default": Format("Counts and hosts", _COUNTS + "?+:{ngpus:>5} {nodelist}"),
        "rlist": Format("Counts, and the ids of cores and GPUs", _COUNTS + "+{ngpus:>5} {rlist}"),
    },
    "status": {
        "default": Format("States and hosts", _HEALTH + "{nodelist}"),
        "long": Format("With the reasons of drains", _HEALTH + _REASON),
    },
    "drain": {
        "long": Format("With ranks, and whole reasons", _SINCE + "{ranks:<8.8+} " + _REASON),
        "full": Format("With who asked, and the timers", _SINCE + _WHO + _TIMERS + _REASON),
        "default": Format("Times, reasons and hosts", _SINCE + "{reason:<30.30+} {nodelist}"),
    },
}


def add_format(parser: Parser) -> None:
    parser.add(
        "-o --format FORMAT",
        "a format string, such as '{state} {nodelist}', or a format's name; help lists those",
        default="default",
    )
    parser.add_no_header()


class FormatConfig:
    """The named formats of one command, and the queues that `list` hides."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._formats = dict(_BUILT_IN[command])
        self.hidden_queues: list[str] = []
        for path in _config_files():
            try:
                self._merge(Field(_load(path) or {}))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}: {brief(error, 400)}") from None

    def _merge(self, document: Field) -> None:
        for command, table in document.members():
            if command not in _BUILT_IN:
                table.fail(f"no such table: use {', '.join(_BUILT_IN)}")
            for key, value in table.members():
                if key == "formats":
                    formats = dict(_formats_in(value, command))
                    self._formats |= formats if command == self._command else {}
                elif (command, key) == ("list", "hidden-queues"):
                    self.hidden_queues = [name.text() for name in value.items()]
                else:
                    value.fail("no such key: use formats, or in [list], hidden-queues")

    def choose(self, name: str) -> str | None:
        """The format string for -o.

        For `help` and `get-config=`, print the answer and return None.
        """
        if name == "default":
            name = os.environ.get(f"FLUX_RESOURCE_{self._command.upper()}_FORMAT_DEFAULT", name)
        if "{" in name:
            return name
        if name == "help":
            print("\nConfigured flux-resource output formats:\n")
            for known, (description, _) in self._formats.items():
                print(inert(f"  {known:<12}{description and ' '}{description}"))
        elif name.startswith("get-config="):
            self._print_config(name.partition("=")[2])
        else:
            return self._named(name).text
        return None

    def _print_config(self, name: str) -> None:
        description, text = self._named(name)
        print(inert(f"[{self._command}.formats.{name}]"))
        if description:
            print(f"description = {json.dumps(description, ensure_ascii=False)}")
        print(f"format = {json.dumps(text, ensure_ascii=False)}")

    def _named(self, name: str) -> Format:
        if name not in self._formats:
            raise InputError(
                f"--format: no format {quote(name)}: use one of {', '.join(self._formats)}, "
                "or put fields in braces, as in '{nodelist}'"
            )
        return self._formats[name]


def _formats_in(table: Field, command: str) -> Iterator[tuple[str, Format]]:
    for name, entry in table.members():
        if name in _BUILT_IN[command]:
            entry.fail("this format is built in: choose another name")
        yield name, Format(entry.get("description", "").text(), entry.get("format").text())


def _config_files() -> Iterator[str]:
    """The paths of the flux-resource config files. A later one overrides an earlier one."""
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    for base in reversed([own, *shared]):
        try:
            names = sorted(os.listdir(folder := os.path.join(base, "flux")))
        except OSError:
            continue
        for name in names:
            if name.startswith("flux-resource.") and name.endswith((".json", ".toml", ".yaml")):
                yield os.path.join(folder, name)


def _load(path: str) -> object:
    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    if path.endswith(".json"):
        return json.loads(text)
    if path.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(" ".join(str(error).split())) from None
