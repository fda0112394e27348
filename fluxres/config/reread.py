"""Reads a running instance's configuration again, and refuses what only a restart can apply."""

from collections.abc import Iterator
from typing import Any

from fluxres.config.bootstrap import Bootstrap
from fluxres.config.site import Site
from fluxres.config.table import FLUX_TABLES
from fluxres.model.errors import InputError, brief, located

_LIVE_TABLES = ("pools", "health", "topology", "users", "accounts", "priority", *FLUX_TABLES)
_LIVE_KEYS = (
    "bootstrap.hosts",
    "sched.name",
    "sched.params",
    *(f"resource.{key}" for key in ("config", "path", "jgf", "scheduling", "exclude", "history")),
    *(f"fake-resources.{key}" for key in ("nnodes", "cores-per-node", "gpus-per-node", "amend-r")),
)


def reread(old: Site) -> tuple[Site, list[str]]:
    """Return the new site, and the keys that differ from the old.

    The files that keys name may have changed too, even if no key has.
    """
    if old.again is None:
        raise InputError("a nested instance has no configuration of its own to read again")
    with located("nothing was changed"):
        new = old.again()
    keys = sorted(_differences(old.config, new.config))
    needs_restart = [
        k for k in keys if k not in _LIVE_KEYS and k.partition(".")[0] not in _LIVE_TABLES
    ]
    if old.simulate != new.simulate:
        needs_restart = ["[fake-resources]"]
    if old.verify != new.verify or bool(old.bootstrap) != bool(new.bootstrap):
        needs_restart = needs_restart or ["[bootstrap]"]
    elif old.bootstrap and new.bootstrap and _is_rewired(old.bootstrap, new.bootstrap):
        needs_restart.append("another parent or endpoint for a host of bootstrap.hosts")
    if needs_restart:
        raise InputError(
            f"nothing was changed: only a restart applies {brief(', '.join(needs_restart), 400)}. "
            "Undo that change and reload again, or restart the instance"
        )
    return new, keys


def _is_rewired(old: Bootstrap, new: Bootstrap) -> bool:
    """Whether a host that keeps its rank would get another parent or endpoint."""
    if old.nodes.select(ranks := old.nodes.ranks & new.nodes.ranks) != new.nodes.select(ranks):
        return False  # The resource module refuses that, with a better message.
    return any(old.ancestors(rank) != new.ancestors(rank) for rank in ranks) or any(
        old.endpoint(rank, key) != new.endpoint(rank, key)
        for rank in old.routers & new.routers
        for key in ("bind", "connect")
    )


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for table in old.keys() | new.keys():
        before, after = old.get(table, {}), new.get(table, {})
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{table}.{k}" for k in {*before, *after} if before.get(k) != after.get(k))
        elif before != after:
            yield table
