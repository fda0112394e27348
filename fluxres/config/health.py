"""The [health] table."""

from typing import NamedTuple

from fluxres.config.table import Config


class Health(NamedTuple):
    command: tuple[str, ...]


def read_health(config: Config) -> Health | None:
    command = config.get("health.command")
    return Health(tuple(command)) if command else None
