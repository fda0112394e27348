"""JSON Schemas of the config, R, each RPC and each event. jsonschema is imported only on use."""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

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


@functools.cache
def validator(reference: str) -> "Validator":
    """For a file, or a part of one: 'config.json', 'rpc.json#/$defs/resource.drain:request'."""
    from jsonschema import Draft202012Validator
    from referencing import Registry, Resource

    registry: Registry[Any] = Registry().with_resources(
        (path.name, Resource.from_contents(load(path.name))) for path in _FOLDER.glob("*.json")
    )
    return Draft202012Validator({"$ref": reference}, registry=registry)
