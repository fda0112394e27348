"""The part of the configuration that guests may read.

Commands, arguments and environments may hold secrets, and Flux's tables have them in many places.
So this module lists the keys that are shown, and every other key is hidden.
"""

from typing import Any

_ANY_NAME = "*"


def _values(*keys: str) -> dict[str, Any]:
    """Keys whose values are shown, unless they are tables."""
    return dict.fromkeys(keys)


_SIZES = _values("nnodes", "ncores", "ngpus")
_LIMITS = _values("max-running-jobs", "max-active-jobs", "max-cores", "max-gpus")
_POLICY = {
    "limits": {"duration": None, "job-size": {"min": _SIZES, "max": _SIZES}, "user": _LIMITS},
    "jobspec": {"defaults": {"system": _values("duration", "queue", "memory-per-core")}},
}
_SHOWN = {
    "access": _values("allow-guest-user", "allow-guest-jobs", "allow-root-owner", "private-mode"),
    "health": _values("period", "timeout", "max-drained", "max-flaps", "flap-window")
    | _values("max-deaths", "death-window", "watch-jobs"),
    "policy": _POLICY,
    "pools": {_ANY_NAME: _values("size", "items") | {"provider": {}}},
    "queues": {_ANY_NAME: _values("hosts", "requires", "parent") | {"policy": _POLICY}},
    "resource": _values("exclude", "history")
    | {"config": _values("hosts", "cores", "gpus", "memory", "properties")},
    "tbon": _values("topo", "torpid_min", "torpid_max", "tcp_user_timeout"),
}


def config_for_guests(config: dict[str, Any]) -> dict[str, Any]:
    return _shown_of_table(config, _SHOWN)


def _shown_of_table(table: dict[str, Any], shown: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in table.items():
        if key not in shown and _ANY_NAME not in shown:
            continue
        inner = shown.get(key, shown.get(_ANY_NAME))
        items = value if isinstance(value, list) else [value]
        if inner is None:
            if not any(isinstance(item, dict | list) for item in items):
                kept[key] = value
        elif isinstance(value, dict):
            kept[key] = _shown_of_table(value, inner)
        elif all(isinstance(item, dict) for item in items):
            kept[key] = [_shown_of_table(item, inner) for item in items]
    return kept
