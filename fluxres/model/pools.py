"""Pools: things that belong to no node, such as licences or boards."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fluxres._regex import lazy_regex
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, quote

MAX_SIZE = 1_000_000
MAX_COUNT = 10_000  # Items of one pool in one lease. They must fit in an environment variable.
MAX_POOLS_PER_LEASE = 64
MIN_TTL_S, TTL_S, MAX_TTL_S = 0.1, 30.0, 86400.0

_NAME = lazy_regex(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_MAX_ITEM_CHARS = 255

Wants = tuple[tuple[str, int], ...]
"""A request for a lease: the names of pools, sorted and in lower case, each with a count."""


class Supply(NamedTuple):
    """What a pool has. The pool module keeps track of who holds it."""

    size: int  # How many may be held at once.
    items: tuple[str, ...] | None = None  # None if the items have no names, and are only counted.
    provided: bool = False  # Whether `items` are on loan from an outside service.
    drained: Mapping[str, str] = {}  # The reason for each drained item.

    @property
    def usable(self) -> int:
        if self.items is None:
            return self.size
        return min(self.size, sum(item not in self.drained for item in self.items))

    def to_json(self) -> dict[str, Any]:
        if self.items is None:
            return {"size": self.size}
        named = {"size": self.size, "items": list(self.items), "drained": dict(self.drained)}
        return named | ({"provided": True} if self.provided else {})

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Supply":
        items = tuple(entry["items"]) if "items" in entry else None
        return cls(entry["size"], items, entry.get("provided", False), entry.get("drained", {}))


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{quote(name)} cannot name a pool: use up to 64 letters, digits, '-' and '_', "
            "and begin with a letter or a digit"
        )
    return name


def check_item(item: str) -> str:
    if not (0 < len(item) <= _MAX_ITEM_CHARS and item.isprintable()) or {" ", ","} & set(item):
        raise InputError(
            f"{quote(item)} cannot name an item: use 1 to {_MAX_ITEM_CHARS} printable characters, "
            "with no space or comma"
        )
    return item


def no_such_pool(name: str, known: Iterable[str]) -> str:
    names = brief(", ".join(known), 400)
    advice = f"use one of {names}" if names else "add a [pools.NAME] table to the configuration"
    return f"no pool {quote(name)}: {advice}"


def impossible(wants: Wants, supplies: Mapping[str, Supply]) -> str:
    """Say why a request could never be served, even if a pool is resized. Otherwise return ""."""
    for name, count in wants:
        if (supply := supplies.get(name)) is None:
            return no_such_pool(name, supplies)
        if supply.items is not None and not supply.provided and count > len(supply.items):
            return f"cannot take {count} of pool {name}: it has {len(supply.items)} in all"
    return ""


def wants_of(pairs: Iterable[tuple[str, int]]) -> Wants:
    counts: dict[str, int] = {}
    for name, count in pairs:
        if check_name(name).lower() in counts:
            raise InputError(f"pool {name} is named twice: name it once, with the whole count")
        if not 1 <= count <= MAX_COUNT:
            raise InputError(f"cannot take {count} of pool {name}: ask for 1 to {MAX_COUNT}")
        counts[name.lower()] = count
    if len(counts) > MAX_POOLS_PER_LEASE:
        raise InputError(f"that is {len(counts)} pools: name up to {MAX_POOLS_PER_LEASE}")
    return tuple(sorted(counts.items()))


def decode_wants(table: Field) -> Wants:
    return wants_of((name, count.expect(int)) for name, count in table.members())


def parse_wants(text: str) -> Wants:
    """Read NAME or NAME=COUNT, or several of them with commas between."""
    pairs = []
    for word in [word for word in text.split(",") if word.strip()] or [text]:
        name, equals, count = (part.strip() for part in word.partition("="))
        if equals and not re.fullmatch(r"[-+]?[0-9]{1,18}", count):
            raise InputError(f"{quote(word)} has no count: write NAME=COUNT, such as board=2")
        pairs.append((name, int(count or 1)))
    return wants_of(pairs)


def variable_of(name: str) -> str:
    return f"FLUXRES_POOL_{name.upper().replace('-', '_')}"


def environment_of(lease: Mapping[str, Any]) -> dict[str, str]:
    """What a lease's holder finds in its environment."""
    items = {variable_of(name): ",".join(items) for name, items in lease["items"].items()}
    return items | {"FLUXRES_LEASE_FENCE": str(lease["fence"])}


def format_items(lease: Mapping[str, Any]) -> str:
    return " ".join(f"{name}:{','.join(items)}" for name, items in lease["items"].items())
