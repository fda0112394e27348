"""Which modules start on which ranks: the rc folder, and a site's drop-ins."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import fluxres
from fluxres.config.files import read_toml, toml_files
from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet

SITE_FOLDER = "/etc/fluxres/rc.d"

_KEYS = ("name", "class", "ranks", "load")


class Entry(NamedTuple):
    name: str
    target: str  # PACKAGE.MODULE:CLASS, or empty for the entry point of this name.
    ranks: IdSet | None  # None for all.
    load: bool


def read_rc() -> list[Entry]:
    folders = [str(Path(fluxres.__file__).parent / "rc")]
    folders += [SITE_FOLDER] if os.path.isdir(SITE_FOLDER) else []
    folders += filter(None, os.environ.get("FLUXRES_RC_PATH", "").split(":"))
    return [entry for folder in folders for path in toml_files(folder) for entry in _read(path)]


def _read(path: str) -> list[Entry]:
    document = Field(read_toml(path))
    try:
        return [_entry(table) for table in document.get("modules").items()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _entry(table: Field) -> Entry:
    for key, field in table.members():
        if key not in _KEYS:
            field.fail(f"unknown key: the keys are {', '.join(_KEYS)}")
    name, ranks = table.get("name"), table.get("ranks", "all")
    if not name.text() or "." in name.text():
        name.fail("a module's name must not be empty, or hold a dot")
    return Entry(
        name.text(),
        table.get("class", "").text(),
        None if ranks.text().strip().lower() == "all" else ranks.idset(strict=False),
        table.get("load", True).expect(bool),
    )


def entries_for(entries: Sequence[Entry], rank: int) -> dict[str, Entry]:
    """A later entry replaces an earlier one of its name, and keeps its place in the order."""
    chosen: dict[str, Entry] = {}
    for entry in entries:
        if entry.ranks is None or rank in entry.ranks:
            before = chosen.get(entry.name, entry)
            chosen[entry.name] = entry._replace(target=entry.target or before.target)
    return chosen
