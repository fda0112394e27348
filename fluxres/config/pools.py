"""The [pools] table: each pool's size or items, and its provider."""

import os
import shutil
import sys
from typing import Any, NamedTuple

from fluxres.config.table import Config, locate
from fluxres.model.duration import format_duration, parse_typed_duration
from fluxres.model.errors import InputError, describe, inert, quote
from fluxres.model.pools import Supply, check_item, check_name, variable_of

_ACTIONS = ("acquire", "setup", "renew", "release")
_TIMES = {
    "timeout": "30s",
    "setup-timeout": "10m",
    "heartbeat": "10s",
    "ttl": "2m",
    "linger": "30s",
    "retry": "30s",
}
_LONGEST_S = 365 * 86400.0


class Provider(NamedTuple):
    """How to borrow items from an outside service. This is stored with each loan, as JSON."""

    commands: dict[str, list[str]]  # By action.
    environment: dict[str, str]
    timeout_s: float
    setup_timeout_s: float
    heartbeat_s: float
    ttl_s: float
    linger_s: float
    retry_s: float


class Pool(NamedTuple):
    supply: Supply
    provider: Provider | None = None


def read_pools(config: Config) -> dict[str, Pool]:
    pools, owners = {}, dict[str, str]()
    for name, table in config.table.get("pools", {}).items():
        with config.checking(f"pools.{inert(name)}"):
            if (other := owners.setdefault(variable_of(check_name(name)), name)) != name:
                raise InputError(f"pool {other} has {variable_of(name)} too: rename one of them")
            supply = _supply(table)
            provider = _provider(config, name, table["provider"]) if supply.provided else None
        pools[name] = Pool(supply, provider)
    return pools


def _supply(table: dict[str, Any]) -> Supply:
    if "items" not in table:
        if "size" not in table:
            advice = (
                "size = 4, the most to take at once"
                if "provider" in table
                else 'size = 4, or items = ["a", "b"]'
            )
            raise InputError(f"it has no size: add {advice}")
        size = int(table["size"])
        return Supply(size, (), provided=True) if "provider" in table else Supply(size)
    if "provider" in table:
        raise InputError("its provider names the items: leave out `items`, or the provider")
    items: dict[str, str] = {}
    for item in map(str.strip, table["items"]):
        if check_item(item).lower() in items:
            raise InputError(f"the item {quote(item)} stands twice: list it once")
        items[item.lower()] = item
    if (size := int(table.get("size", len(items)))) > len(items):
        raise InputError(f"size is {size}, and it has {len(items)} items: lower it, or list more")
    return Supply(size, tuple(items.values()))


def _provider(config: Config, name: str, table: dict[str, Any]) -> Provider:
    key, given = f"pools.{name}.provider", [action for action in _ACTIONS if action in table]
    if "plugin" in table and given:
        raise InputError(f"its provider has a plugin and `{given[0]}`: give a plugin or commands")
    if "plugin" in table:
        commands = _plugin(_full_path(config, f"{key}.plugin", table["plugin"].strip()))
    elif "acquire" in table:
        commands = {action: _command(config, key, action, table[action]) for action in given}
    else:
        raise InputError('its provider cannot acquire: add acquire = "COMMAND", or a plugin')
    times = {
        word: parse_typed_duration(table.get(word, default)) for word, default in _TIMES.items()
    }
    for word, seconds in times.items():
        if seconds > _LONGEST_S or (not seconds and word != "linger"):
            raise InputError(f"provider.{word} must be over 0 and up to 365d: write such a time")
    if times["heartbeat"] * 2 > times["ttl"]:
        raise InputError(
            f"provider.heartbeat, {format_duration(times['heartbeat'])}, is over half of "
            f"provider.ttl, {format_duration(times['ttl'])}: set a shorter heartbeat"
        )
    environment = table.get("env", {})
    for variable, value in environment.items():
        if not variable or "=" in variable or "\0" in variable + value:
            raise InputError(f"provider.env: {quote(variable)} is empty, or has '=' or a NUL")
    return Provider(commands, environment, *times.values())


def _full_path(config: Config, key: str, path: str) -> str:
    return os.path.abspath(locate(path, config.folder_of(key)))


def _command(config: Config, key: str, action: str, given: str | list[str]) -> list[str]:
    words = [given] if isinstance(given, str) else given
    if not words or not words[0].strip() or "\0" in "".join(words):
        raise InputError(f"provider.{action} is empty, or has a NUL: name a command")
    if isinstance(given, str):
        return ["/bin/sh", "-c", given]
    program = _full_path(config, f"{key}.{action}", words[0]) if os.sep in words[0] else words[0]
    if not shutil.which(program):
        raise InputError(f"provider.{action}: cannot run {quote(program)}: check its name and mode")
    return [program, *words[1:]]


def _plugin(path: str) -> dict[str, list[str]]:
    """Check a plugin file, and return the command for each action that it has.

    The file is only compiled here, and runs in a process of its own.
    """
    try:
        with open(path, "rb") as file:
            names = compile(file.read(), path, "exec").co_names
    except OSError as error:
        raise InputError(f"provider.plugin: {describe(error)}: name a .py file") from None
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"provider.plugin: {inert(path)}: {error}: mend the file") from None
    if "acquire" not in names:
        raise InputError(f"provider.plugin: {inert(path)} has no function acquire: add one")
    runner = [sys.executable, "-P", "-m", "fluxres.modules.pool.plugin", path]
    return {action: [*runner, action] for action in _ACTIONS if action in names}
