"""The [metrics] table: where the Prometheus endpoint listens."""

import re
from typing import NamedTuple

from fluxres.config.table import Config
from fluxres.model.errors import quote

_LISTEN = r"(?:(?:(?P<host>[\w-][\w.-]*)|\[(?P<ipv6>[\w:.%]+)\]):)?(?P<port>[0-9]{1,5})"


class Metrics(NamedTuple):
    host: str
    port: int
    per_node: bool
    group_by: str = ""  # A type of vertex, such as rack.


def read_metrics(config: Config) -> Metrics | None:
    listen, per_node = config.get("metrics.listen", ""), config.get("metrics.per-node", False)
    if not (text := str(listen).strip()):
        return None
    match = re.fullmatch(_LISTEN, text, re.ASCII)
    if not match or int(match["port"]) > 65535:
        raise config.fault(
            "metrics.listen",
            f"cannot listen on {quote(text)}: write a port up to 65535 for this machine alone, "
            'or an address and a port, such as "0.0.0.0:9753" or "[::]:9753" for all',
        )
    host, group_by = match["host"] or match["ipv6"], config.get("metrics.group-by", "")
    return Metrics(host or "127.0.0.1", int(match["port"]), per_node, group_by.strip().lower())
