"""The lines of slurm.conf(5) and topology.conf(5), and the values that need more than a split."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.config.files import opened
from fluxres.model.errors import InputError, brief, inert, quote

MAX_FILE_BYTES = 16 * 2**20
MAX_FILES = 1000

RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "switchname", "blockname")

# Spaces may stand around the "=". The value may be quoted, or empty.
_PAIR = re.compile(
    r"""\s*+ ([A-Za-z][\w.]*+) \s*+ [-+*/]?=
        (?: \s*+"([^"]*+)" | (\S++) | \s*+ (?![A-Za-z]\w*+\s*+=) (\S++) | )""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r'include\s+"?(.*?)"?', re.IGNORECASE)


class Line(NamedTuple):
    place: str  # The file and the line's number.
    values: dict[str, str]  # By key, in lower case. The first key says what the line defines.
    spellings: dict[str, str]  # Each key as it was written.

    @property
    def kind(self) -> str:
        return next(iter(self.values))

    @property
    def name(self) -> str:
        return self.values[self.kind]


class Reader:
    """Follows each `Include`. One that is not at hand is noted, since a copy often lacks some."""

    def __init__(self) -> None:
        self.missing: list[str] = []
        self._cluster, self._files = "", 0
        self._open: list[str] = []

    def lines(self, path: str) -> Iterator[Line]:
        self._files += 1
        if os.path.realpath(path) in self._open or self._files > MAX_FILES or len(self._open) > 32:
            raise InputError(f"{inert(path)} is included in a ring, or after too many: take it out")
        self._open.append(os.path.realpath(path))
        for number, text in _logical_lines(path):
            place = f"{inert(path)}:{number}"
            if include := _INCLUDE.fullmatch(text):
                for found in self._find(include[1], os.path.dirname(path), place):
                    yield from self.lines(found)
            else:
                line = _parse(text, place)
                self._cluster = line.values.get("clustername", self._cluster)
                yield line
        self._open.pop()

    def _find(self, name: str, folder: str, place: str) -> list[str]:
        """A file beside the includer wins, so that a copy of /etc/slurm is read as a whole."""
        name = name.replace("%c", self._cluster.lower())
        steps = name.split("/") if os.path.isabs(name) else [name]
        tails = ["/".join(steps[-count:]) for count in (2, 1) if count < len(steps)]
        for pattern in (*tails, name):
            found = sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))
            if found := list(filter(os.path.isfile, found)):
                return found
        self.missing.append(f"{place}: Include {brief(name, 200)}: there is no such file")
        return []


def _logical_lines(path: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where a backslash ends a line."""
    with opened(path) as file:
        if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise InputError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB: use ranges")
        if b"\0" in data:
            raise InputError("it has a NUL, so it is not UTF-8 text: save the file as UTF-8")
    whole = data.decode("utf-8-sig", "replace")  # A comment may be Latin-1.
    parts, first = list[str](), 1
    for number, line in enumerate([*re.split(r"\r\n?|\n", whole), ""], 1):
        parts.append(_COMMENT.sub("", line).replace("\\#", "#").rstrip())
        if not parts[-1].endswith("\\"):
            if text := "".join(part.removesuffix("\\") for part in parts).strip():
                yield first, text
            parts, first = [], number + 1


def _parse(text: str, place: str) -> Line:
    line, at = Line(place, {}, {}), 0
    while at < len(text):
        if "{{" in text[at : at + 200] or "{%" in text[at : at + 200]:
            raise InputError(f"{place}: this is a template: convert the file that is made from it")
        if pair := _PAIR.match(text, at):
            key, at = pair[1].lower(), pair.end()
            line.values[key], line.spellings[key] = pair[2] or pair[3] or pair[4] or "", pair[1]
        elif at and line.kind not in RECORDS:  # A setting that we only name may have any value.
            break
        else:
            found = quote(text[at:].strip())
            raise InputError(f"{place}: expected KEY=VALUE, and found {found}: correct the line")
    return line


def seconds(text: str) -> int | None:
    """A time limit: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None stands for no limit."""
    if text.lower() in ("infinite", "unlimited", "none", "-1"):
        return None
    if not (match := re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)):
        raise InputError(f"{quote(text)} is no time: write one such as 30, 12:00:00 or 2-00:00:00")
    numbers = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(numbers) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(n * s for n, s in zip(numbers, units, strict=False))


def count(text: str) -> int:
    """A whole number, which may end in K, M, G or T."""
    if not (match := re.fullmatch(r"([0-9]{1,15})([kmgt]?)", text.lower())):
        raise InputError(f"{quote(text)} is no number: correct it")
    return int(match[1]) << 10 * " kmgt".index(match[2] or " ")
