"""Named formats: those that are built in, and those of the user's config files for Flux's tools."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, inert, quote


class Format(NamedTuple):
    description: str
    text: str


class FormatConfig:
    """The named formats of one command, and the queues that `resource list` hides.

    `built_in` has them for each command of the tool. A tool with no commands has the name "".
    """

    def __init__(
        self, tool: str, built_in: Mapping[str, Mapping[str, Format]], command: str = ""
    ) -> None:
        self._tool, self._built_in, self._command = tool, built_in, command
        self._formats = dict(built_in[command])
        self.hidden_queues: list[str] = []
        for path in _config_files(tool):
            try:
                self._merge(Field(_load(path) or {}))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}: {brief(error, 400)}") from None

    def _merge(self, document: Field) -> None:
        for command, table in document.members() if self._command else [("", document)]:
            if command not in self._built_in:
                table.fail(f"no such table: use {', '.join(self._built_in)}")
            for key, value in table.members():
                if key == "formats":
                    formats = dict(_formats_in(value, self._built_in[command]))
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
            words = filter(None, [*self._tool.split("-"), self._command, "format", "default"])
            name = os.environ.get("_".join(words).upper(), name)
        if "{" in name:
            return name
        if name == "help":
            print(f"\nConfigured {self._tool} output formats:\n")
            for known, (description, _) in self._formats.items():
                print(inert(f"  {known:<12}{description and ' '}{description}"))
        elif name.startswith("get-config="):
            self._print_config(name.partition("=")[2])
        else:
            return self._named(name).text
        return None

    def _print_config(self, name: str) -> None:
        description, text = self._named(name)
        print(inert(f"[{self._command}{self._command and '.'}formats.{name}]"))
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


def _formats_in(table: Field, built_in: Mapping[str, Format]) -> Iterator[tuple[str, Format]]:
    for name, entry in table.members():
        if name in built_in:
            entry.fail("this format is built in: choose another name")
        yield name, Format(entry.get("description", "").text(), entry.get("format").text())


def _config_files(tool: str) -> Iterator[str]:
    """The paths of a tool's config files. A later one overrides an earlier one."""
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    for base in reversed([own, *shared]):
        try:
            names = sorted(os.listdir(folder := os.path.join(base, "flux")))
        except OSError:
            continue
        for name in names:
            if name.startswith(f"{tool}.") and name.endswith((".json", ".toml", ".yaml")):
                yield os.path.join(folder, name)


def _load(path: str) -> object:
    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    if path.endswith(".json"):
        return json.loads(text)
    if path.endswith(".toml"):
        import tomli

        return tomli.loads(text)
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(" ".join(str(error).split())) from None
