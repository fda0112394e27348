"""The [pools] table."""

from typing import NamedTuple

from fluxres.config.table import Config
from fluxres.model.pools import Supply


class Pool(NamedTuple):
    supply: Supply


def read_pools(config: Config) -> dict[str, Pool]:
    return {
        name: Pool(
            Supply(table.get("size", len(table["items"])), tuple(table["items"]))
            if "items" in table
            else Supply(table["size"])
        )
        for name, table in config.table.get("pools", {}).items()
    }
