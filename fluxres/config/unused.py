"""Finds the keys of a config that nothing acts on, so that a warning can name each."""

from collections.abc import Iterator
from typing import Any

from fluxres.config.check import schema_of
from fluxres.model.errors import InputError, brief, quote

Table = dict[str, Any]

_FLUXION = "flux:fluxion"
FLUXION_TABLES = ("sched-fluxion-qmanager", "sched-fluxion-resource")
# The tables of flux-config(5) that a folder which is shared with Flux may hold.
FLUX_ONLY_TABLES = (
    "archive",
    "content",
    "heartbeat",
    "ingest",
    "kvs",
    "modules",
    "pam",
    "sched-simple",
    "sdexec",
    "systemd",
)
# Flux's tables of which fluxres reads a part. Each key that our schema lacks is left to Flux.
SHARED_TABLES = ("exec", "job-manager")
# Flux's keys in tables where any other unknown key is a mistake.
_FLUX_ONLY_KEYS = {
    "tbon": ("fanout", "connect_timeout", "zmqdebug", "zmq_io_threads", "child_rcvhwm"),
    "access": ("roles",),
    "resource": ("journal-max",),
}
# Flux's keys that take effect here too, and that release 0.1.0 ignored.
_ONCE_IGNORED = ("policy", "queues", *SHARED_TABLES)
# Flux's keys in those tables that look like a misspelling of one of ours.
_FLUX_LOOKALIKES = ("max-kill-timeout", "perilog")
_LEAST_LIKENESS = 0.8


def is_flux_only(name: str, key: str) -> bool:
    """Whether only Flux acts on this key of the table `name`."""
    if name in SHARED_TABLES:
        return key not in schema_of([name])["properties"]
    return key in _FLUX_ONLY_KEYS.get(name, ())


def refuse_misspellings(table: Table) -> None:
    """Where unknown keys are left to Flux, refuse one that is nearly a key of ours.

    Otherwise a slip such as `allow-users` would lift a rule, with only a warning.
    """
    for name in _ONCE_IGNORED:
        _check_spelling(table.get(name), [name])


def _check_spelling(given: object, path: list[str]) -> None:
    if not isinstance(given, dict):
        return
    import difflib

    known = schema_of(path).get("properties", {})
    for key, value in given.items():
        if schema_of([*path, key]):
            _check_spelling(value, [*path, key])
        elif key not in _FLUX_LOOKALIKES and (
            meant := difflib.get_close_matches(key[:80].lower(), known, 1, _LEAST_LIKENESS)
        ):
            place = brief(".".join(path))
            raise InputError(f"{place}: unknown key {quote(key)}: did you mean '{meant[0]}'?")


def flux_only(table: Table) -> Iterator[str]:
    """The tables and keys that only Flux acts on."""
    yield from (f"[{name}]" for name in table if name in FLUX_ONLY_TABLES)
    for name in (*_FLUX_ONLY_KEYS, *SHARED_TABLES):
        yield from (f"{name}.{key}" for key in table.get(name, {}) if is_flux_only(name, key))
    for name in _ONCE_IGNORED:
        keys = _leaves(_shared_part(table, name), name)
        yield from (".".join(key) for key in keys if not _is_read(key))


def now_in_effect(table: Table) -> list[str]:
    """The keys that an admin who upgrades must look at."""
    keys = (key for name in _ONCE_IGNORED for key in _leaves(_shared_part(table, name), name))
    return [".".join(key) for key in keys if _is_read(key)]


def _shared_part(table: Table, name: str) -> Table:
    return {k: value for k, value in table.get(name, {}).items() if not is_flux_only(name, k)}


def _is_read(key: tuple[str, ...]) -> bool:
    """Only `[policy]` itself can name the default queue."""
    is_in_vain = key[0] == "queues" and key[-2:] == ("system", "queue")
    return bool(schema_of(list(key))) and not is_in_vain


def _leaves(table: Table, *path: str) -> Iterator[tuple[str, ...]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, *path, key)
        else:
            yield (*path, key)


def overruled(table: Table, *, simulate: bool, verifies: bool, nested: bool) -> Iterator[str]:
    """A warning for each key that has no effect because of another key, or of a flag."""
    given = set(table) | {f"{name}.{key}" for name in table for key in table[name]}
    resource = table.get("resource", {})
    if not resource.get("verify"):
        given.discard("resource.verify")
    rules = [
        (simulate, "a simulated cluster is not checked", "health resource.verify"),
        (resource.get("noverify"), "resource.noverify is set", "resource.verify"),
        (not verifies, "nothing is verified", "resource.memory-tolerance"),
        (
            not nested and resource.get("rediscover"),
            "it is for nested instances",
            "resource.rediscover",
        ),
        (
            "fake-resources.hwloc-xml-path" in given,
            "hwloc-xml-path gives the cores and GPUs",
            "fake-resources.cores-per-node fake-resources.gpus-per-node",
        ),
        (
            "metrics.listen" not in given,
            "metrics.listen is not set",
            "metrics.per-node metrics.group-by",
        ),
    ]
    for applies, reason, keys in rules:
        if applies and (unused := [key for key in keys.split() if key in given]):
            yield f"ignoring {', '.join(unused)}: {reason}"
    for name, queue in table.get("queues", {}).items():
        if queue.get("parent") and "requires" in queue:
            yield f"ignoring queues.{name}.requires: the queue has its parent's nodes"
    topo = table.get("tbon", {}).get("topo", "custom").strip().lower()
    hosts = table.get("bootstrap", {}).get("hosts", [])
    if topo != "custom" and any("parent" in entry for entry in hosts):
        yield 'ignoring the parent keys of bootstrap.hosts: tbon.topo is not "custom"'
    yield from unread_by(table.get("sched", {}).get("name", ""), table)


def unread_by(scheduler: str, table: Table) -> list[str]:
    """A warning that names Fluxion's tables, unless `scheduler` is Fluxion."""
    names = ", ".join(f"[{name}]" for name in FLUXION_TABLES if name in table)
    if not names or scheduler.strip() == _FLUXION:
        return []
    return [f"ignoring {names} unless the scheduler is {_FLUXION}"]
