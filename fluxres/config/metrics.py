"""The [metrics] table."""

from typing import NamedTuple

from fluxres.config.table import Config


class Metrics(NamedTuple):
    listen: str


def read_metrics(config: Config) -> Metrics | None:
    listen = config.get("metrics.listen")
    return Metrics(listen) if listen else None
