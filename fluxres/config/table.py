"""The config table: --config's files, then --conf's settings."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from fluxres.config.check import check_config
from fluxres.config.files import MAX_TOML_DEPTH, parse_toml, read_toml, toml_files
from fluxres.model.errors import InputError, brief, inert, quote

# Tables of flux-config(5) that a shared folder may hold, and keys of Flux's that do nothing here.
FLUX_TABLES = [
    "archive",
    "content",
    "exec",
    "heartbeat",
    "ingest",
    "job-manager",
    "kvs",
    "modules",
    "policy",
    "queues",
    "sched-fluxion-qmanager",
    "sched-fluxion-resource",
    "sched-simple",
    "sdexec",
    "systemd",
]
# Of those, the ones that do have a reader: the `resource` commands, or Fluxion.
_STILL_READ = ("queues", "sched-fluxion-qmanager", "sched-fluxion-resource")
_WITHOUT_EFFECT = ("journal-max",)
_FLUX_KEYS = {
    "tbon": ("fanout", "connect_timeout", "zmqdebug", "zmq_io_threads", "child_rcvhwm"),
    "access": ("private-mode", "roles"),
}
_PATH_KEYS = {
    "bootstrap": ("curve_cert",),
    "resource": ("path", "jgf", "scheduling"),
    "fake-resources": ("hwloc-xml-path", "amend-r"),
}
_TEXT_KEYS = {
    "resource": ("exclude", "probe-timeout", "history", *_PATH_KEYS["resource"]),
    "fake-resources": ("host-prefix", "hwloc-xml-path", "amend-r"),
    "broker": ("quorum-timeout",),
    "bootstrap": ("curve_cert",),
    "tbon": ("torpid_min", "torpid_max", "tcp_user_timeout"),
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
        return InputError(f"{self._origin(key)}: {key}: {problem}")

    def locate(self, key: str, path: str) -> str:
        """The absolute form of a path that stands under `key`."""
        return os.path.abspath(_locate(path, os.path.dirname(self._origin(key))))

    def _origin(self, key: str) -> str:
        """That of the nearest table, for a key that is not set."""
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins.get(key, "config")


def load_config(
    path: str | None, settings: Sequence[str], base: dict[str, Any] | None = None
) -> Config:
    """`base` is a table that was checked already, such as a running instance's."""
    again = None if base else partial(load_config, path, settings)
    config, ignored = Config(base or {}, {}, [], [], again), list[str]()
    files = toml_files(path) if path is not None else []
    if path is not None and not files:
        raise InputError(f"{inert(path)} has no *.toml file: name a TOML file, or a folder of them")
    for file in files:
        ignored += _add(config, read_toml(file), inert(file), os.path.dirname(file))
    if files and not config.table:
        config.warnings.append(f"{path} sets nothing")
    for setting in settings:
        table = _parse_setting(setting)
        if isinstance(table.get("resource"), dict) and "config" in table["resource"]:
            config.table.get("resource", {}).pop("config", None)
            config.entry_origins.clear()
        ignored += _add(config, table, f"--conf {brief(setting)}", "")
    if ignored:
        config.warnings.append(f"ignoring Flux's {', '.join(dict.fromkeys(ignored))}")
    return config


def _parse_setting(setting: str) -> dict[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    names = key.split(".")
    if not equals or not all(names) or len(names) > MAX_TOML_DEPTH:
        raise InputError(f"--conf {quote(setting)}: write KEY=VALUE, such as resource.exclude=n0")
    try:
        value = parse_toml(f"value = {text}")["value"]
    except InputError:
        value = text
    if len(names) == 2 and names[1] in _TEXT_KEYS.get(names[0], ()) and type(value) is not str:
        value = text  # The shell has eaten the quotes of resource.exclude="0".
    for name in reversed(names[1:]):
        value = {name: value}
    return {names[0]: value}


def _add(config: Config, table: dict[str, Any], origin: str, folder: str) -> list[str]:
    """Check one file's table and merge it in. Returns the names in it that are ignored."""
    ignored = [f"[{name}]" for name in table if name in FLUX_TABLES and name not in _STILL_READ]
    ours = {name: value for name, value in table.items() if name not in FLUX_TABLES}
    for name, keys in _FLUX_KEYS.items():
        if isinstance(given := ours.get(name), dict):
            ours[name] = {key: value for key, value in given.items() if key not in keys}
            ignored += [f"{name}.{key}" for key in given if key in keys]
    try:
        check_config(ours)
        table = json.loads(json.dumps(table, default=str, allow_nan=False))
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except ValueError:
        raise InputError(f"{origin}: a number is nan or inf: write a finite one") from None
    resource = table.get("resource", {})
    ignored += [f"resource.{key}" for key in _WITHOUT_EFFECT if key in resource]
    for name, keys in _PATH_KEYS.items():
        for key in table.get(name, {}).keys() & keys:
            table[name][key] = _locate(table[name][key].strip(), folder)
    config.origins.update(dict.fromkeys(_dotted_keys(ours), origin))
    if "config" in resource:
        config.entry_origins.extend([origin] * len(resource["config"]))
        resource["config"] = config.get("resource.config", []) + resource["config"]
    _update(config.table, table)
    return ignored


def _dotted_keys(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _dotted_keys(value, f"{prefix}{key}.")


def _locate(path: str, folder: str) -> str:
    """A relative path starts at the working folder, as in Flux, unless only `folder` has it."""
    beside = os.path.join(folder, path)
    return beside if os.path.exists(beside) and not os.path.exists(path) else path


def _update(table: dict[str, Any], newer: dict[str, Any]) -> None:
    for key, value in newer.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _update(table[key], value)
        else:
            table[key] = value
