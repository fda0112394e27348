"""Merges the files of --config, and then the settings of --conf, into one config table."""

import datetime
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from fluxres.config.check import check_config, schema_of
from fluxres.config.files import read_toml, toml_files
from fluxres.config.unused import (
    FLUX_ONLY_TABLES,
    FLUXION_TABLES,
    SHARED_TABLES,
    flux_only,
    is_flux_only,
    refuse_misspellings,
)
from fluxres.model.errors import InputError, ambiguous, brief, describe, inert, located, quote
from fluxres.model.tomltext import MAX_TOML_DEPTH, parse_toml

# No schema checks these tables: Flux and Fluxion know their keys.
_UNCHECKED_TABLES = (*FLUX_ONLY_TABLES, *FLUXION_TABLES)
FLUX_TABLES = (*_UNCHECKED_TABLES, *SHARED_TABLES, "queues", "policy")
_PATH_KEYS = {
    "bootstrap": ("curve_cert",),
    "resource": ("path", "jgf", "scheduling"),
    "fake-resources": ("hwloc-xml-path", "amend-r"),
}


class Config(NamedTuple):
    table: dict[str, Any]
    origins: dict[str, str]  # Where each table and key, at any depth, was last set.
    entry_origins: list[str]  # Where each entry of resource.config stands.
    warnings: list[str]
    again: Callable[[], "Config"] | None = None  # Reads the same files and settings once more.

    def get(self, key: str, default: Any = None) -> Any:
        table, name = key.split(".")
        return self.table.get(table, {}).get(name, default)

    def fault(self, key: str, problem: object) -> InputError:
        """An error that names the key and the file that set it."""
        return InputError(f"{self._origin(key)}: {key}: {problem}")

    def checking(self, key: str) -> AbstractContextManager[None]:
        """Put the key, and the file that set it, in front of any InputError from the block."""
        return located(f"{self._origin(key)}: {key}")

    def locate(self, key: str, path: str) -> str:
        """Make the path that `key` gives absolute."""
        with self.checking(key):
            return os.path.abspath(locate(path, self.folder_of(key)))

    def folder_of(self, key: str) -> str:
        """The folder of the file that set `key`. It is empty for a key that --conf set."""
        origin = self._origin(key)
        return "" if origin.startswith("--conf ") else os.path.dirname(origin)

    def _origin(self, key: str) -> str:
        """The file or setting that set `key`. For an unset key, that of the nearest table."""
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins.get(key, "config")


def load_config(
    path: str | None, settings: Sequence[str], base: dict[str, Any] | None = None
) -> Config:
    """Read the files and apply the settings.

    `base` is a table to start from that was checked already, such as a running instance's.
    """
    again = None if base else partial(load_config, path, settings)
    config = Config(base or {}, {}, [], [], again)
    files = toml_files(path) if path is not None else []
    if path is not None and not files:
        raise InputError(f"{inert(path)} has no *.toml file: name a TOML file, or a folder of them")
    for file in files:
        _add(config, read_toml(file), inert(file), os.path.dirname(file))
    if files and not config.table:
        config.warnings.append(f"{path} sets nothing")
    for setting in settings:
        table = _parse_setting(setting)
        if isinstance(table.get("resource"), dict) and "config" in table["resource"]:
            config.table.get("resource", {}).pop("config", None)
            config.entry_origins.clear()
        _add(config, table, f"--conf {brief(setting)}", "")
    if not base and (ignored := ", ".join(flux_only(config.table))):
        config.warnings.append(f"ignoring Flux's {ignored}")
    return config


def _parse_setting(setting: str) -> dict[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    names = key.split(".")
    if not equals or not all(names) or len(names) > MAX_TOML_DEPTH:
        raise InputError(f"--conf {quote(setting)}: write KEY=VALUE, such as resource.exclude=n0")
    value = _parse_value(text, schema_of(names).get("type"))
    for name in reversed(names[1:]):
        value = {name: value}
    return {names[0]: value}


def _parse_value(text: str, expected_type: object) -> Any:
    """The value of a --conf setting is TOML, or else a string whose quotes the shell has eaten."""
    try:
        [value] = parse_toml(f"value = {text}").values()
    except ValueError:
        return text
    is_time = isinstance(value, datetime.time | datetime.date)  # TOML's reading of 01:30:00.
    return text if is_time or (expected_type == "string" and type(value) is not str) else value


def _add(config: Config, table: dict[str, Any], origin: str, folder: str) -> None:
    """Check one file's table and merge it in."""
    ours = {
        name: value
        for name, value in table.items()
        if name not in _UNCHECKED_TABLES or not isinstance(value, dict)
    }
    for name, given in ours.items():
        if isinstance(given, dict):
            ours[name] = {key: value for key, value in given.items() if not is_flux_only(name, key)}
    with located(origin):
        check_config(ours)
        refuse_misspellings(table)
        try:
            table = json.loads(json.dumps(table, default=str, allow_nan=False))
        except ValueError:
            raise InputError("a number is nan or inf: write a finite one") from None
    resource = table.get("resource", {})
    for name, keys in _PATH_KEYS.items():
        for key in table.get(name, {}).keys() & keys:
            with located(f"{origin}: {name}.{key}"):
                table[name][key] = locate(table[name][key].strip(), folder)
    config.origins.update(dict.fromkeys(_dotted_keys(ours), origin))
    if "config" in resource:
        config.entry_origins.extend([origin] * len(resource["config"]))
        resource["config"] = config.get("resource.config", []) + resource["config"]
    _update(config.table, table)


def _dotted_keys(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _dotted_keys(value, f"{prefix}{key}.")


def locate(path: str, folder: str) -> str:
    """Find a relative path from the working folder, as Flux does, or else from `folder`."""
    path = os.path.expanduser(path)
    beside = os.path.join(folder, path)
    if not (path and os.path.exists(beside)):
        return path
    if not os.path.exists(path):
        return beside
    import filecmp

    try:
        if os.path.samefile(path, beside) or filecmp.cmp(path, beside, shallow=False):
            return path
    except OSError as error:
        raise InputError(f"{describe(error)}. Check its mode, or write a full path") from None
    raise ambiguous(
        path,
        {
            os.path.abspath(beside): "the one beside the config",
            os.path.abspath(path): "the different one in the working folder",
        },
    )


def _update(table: dict[str, Any], newer: dict[str, Any]) -> None:
    for key, value in newer.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _update(table[key], value)
        else:
            table[key] = value
