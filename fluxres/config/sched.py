"""The [sched] table: which scheduler the instance runs."""

import json
from collections.abc import Mapping
from typing import Any

from fluxres.config.table import Config
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError
from fluxres.model.schedspec import is_path, join_spec, split_spec

DEFAULT_SCHEDULER = "backfill"

_DEFAULT_TIMEOUT_S = 20.0
_LEAST_TIMEOUT_S = 1.0


def read_sched(config: Config) -> str:
    """A scheduler and its parameters, as `--sched` takes them. Empty if the config has neither."""
    try:
        _timeout_s(config.get("sched.timeout"))
    except InputError as error:
        raise config.fault("sched.timeout", str(error)) from None
    text, table = config.get("sched.name"), config.get("sched.params") or {}
    if text is None and not table:
        return ""
    try:
        name, params = split_spec(DEFAULT_SCHEDULER if text is None else text)
        params |= {
            k: v if isinstance(v, str) else json.dumps(v, default=str) for k, v in table.items()
        }
        suffix = join_spec("", params)
    except InputError as error:
        raise config.fault("sched.params" if table else "sched.name", str(error)) from None
    if not name or not name.isprintable():
        raise config.fault("sched.name", 'name a scheduler: "fcfs", "topo", a .py file, or "none"')
    if is_path(name):
        path, colon, class_name = name.partition(":")
        return config.locate("sched.name", path) + colon + class_name + suffix
    return ("none" if name.lower() == "none" else name) + suffix


def sched_timeout_s(config: Mapping[str, Any]) -> float:
    """How long a plugin may take to load, or to return from a hook."""
    return _timeout_s(config.get("sched", {}).get("timeout"))


def _timeout_s(value: str | float | None) -> float:
    timeout_s = _DEFAULT_TIMEOUT_S if value is None else parse_typed_duration(str(value))
    if timeout_s < _LEAST_TIMEOUT_S:
        raise InputError(f'{value} is too short: use 1s or more, or "inf"')
    return timeout_s
