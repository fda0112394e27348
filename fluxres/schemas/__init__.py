"""JSON Schemas of the config, R, each RPC and each event."""

import functools
import json
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


@functools.cache
def load(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((_FOLDER / name).read_bytes())
    return schema


def config() -> dict[str, Any]:
    """The config's schema, with the tables that have files of their own put in place."""
    tables = load("config.json")["properties"].items()
    whole = {name: load(table["$ref"]) if "$ref" in table else table for name, table in tables}
    return load("config.json") | {"properties": whole}
