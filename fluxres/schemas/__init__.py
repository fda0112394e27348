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


@functools.cache
def config() -> dict[str, Any]:
    """The config's schema, with the tables that have files of their own put in place."""
    return _whole(load("config.json"))


def _whole(schema: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        return _whole(load(schema["$ref"]))
    return {key: _whole(part) if isinstance(part, dict) else part for key, part in schema.items()}
