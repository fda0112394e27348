"""The [health] table: the check that runs on each node, and the limits on what it may drain."""

import re
import shutil
from typing import NamedTuple

from fluxres.config.table import Config
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import quote

MAX_COMMAND_BYTES = 2**16

_KEYS_WITHOUT_CHECK = {"max-drained", "max-deaths", "death-window", "watch-jobs"}
_SHORTEST_S, _LONGEST_S = 0.01, 30 * 86400.0


class Health(NamedTuple):
    command: tuple[str, ...]
    period_s: float = 300.0
    timeout_s: float = 60.0
    max_nodes: int = 0  # If 0, `max_percent` is the cap.
    max_percent: float = 25.0
    max_flaps: int = 3
    flap_window_s: float = 86400.0

    def cap(self, nodes: int) -> int:
        """How many nodes the check may hold drained, in a cluster of this size."""
        return self.max_nodes or max(1, int(nodes * self.max_percent / 100))


class Sickness(NamedTuple):
    """When nodes drain themselves without a check. The cap is the same as the check's."""

    limits: Health = Health(())  # Only its cap counts.
    max_deaths: int = 3  # 0 for never.
    death_window_s: float = 3600.0
    watches_jobs: bool = True


def read_sickness(config: Config) -> Sickness:
    usual = Sickness()
    return Sickness(
        _with_cap(config, Health(())),
        int(config.get("health.max-deaths", usual.max_deaths)),
        _seconds(config, "health.death-window", usual.death_window_s),
        config.get("health.watch-jobs", usual.watches_jobs),
    )


def read_health(config: Config) -> Health | None:
    if config.table.get("health", {}).keys() <= _KEYS_WITHOUT_CHECK:
        return None
    usual = Health(_command(config))
    return _with_cap(config, usual)._replace(
        period_s=_seconds(config, "health.period", usual.period_s),
        timeout_s=_seconds(config, "health.timeout", usual.timeout_s),
        max_flaps=int(config.get("health.max-flaps", usual.max_flaps)),
        flap_window_s=_seconds(config, "health.flap-window", usual.flap_window_s),
    )


def health_warnings(health: Health | None) -> list[str]:
    """Warn if the check's program is not on this machine.

    This is no error, since the nodes may have a program that this machine lacks.
    """
    if health is None or shutil.which(program := health.command[0]):
        return []
    mend = "write each word as a string of its own" if " " in program else "check its name and mode"
    return [f"health.command: {quote(program)} is no program here, and may fail every node: {mend}"]


def _command(config: Config) -> tuple[str, ...]:
    key = "health.command"
    program, *arguments = config.get(key) or [""]
    if not (program := program.strip()):
        raise config.fault(
            key, 'it names no program: write command = ["/usr/sbin/nhc"], or remove [health]'
        )
    whole = "".join([program, *arguments]).encode(errors="replace")
    if b"\0" in whole or len(whole) > MAX_COMMAND_BYTES:
        raise config.fault(key, f"use no NUL, and at most {MAX_COMMAND_BYTES} bytes")
    is_relative = "/" in program and not program.startswith("/")
    return (config.locate(key, program) if is_relative else program, *arguments)


def _seconds(config: Config, key: str, default_s: float) -> float:
    text = str(config.get(key, default_s))
    if not _SHORTEST_S <= (seconds := parse_typed_duration(text)) <= _LONGEST_S:
        raise config.fault(key, f"{quote(text)} is out of range: use 10ms to 30d")
    return seconds


def _with_cap(config: Config, health: Health) -> Health:
    key = "health.max-drained"
    text = str(config.get(key, f"{health.max_percent}%")).strip()
    if re.fullmatch(r"[1-9][0-9]{0,8}", text):
        return health._replace(max_nodes=int(text))
    if (match := re.fullmatch(r"([0-9]+(\.[0-9]+)?)\s*%", text)) and float(match[1]) <= 100:
        return health._replace(max_percent=float(match[1]))
    raise config.fault(
        key, f'{quote(text)} is no cap: write 1 or more nodes, or a share such as "10%"'
    )
