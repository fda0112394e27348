"""The reference of config keys, from their schema.

A key's meaning is its `title` or `description`.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from fluxres import schemas
from scripts.reference.markup import man_page, prose, roff, roff_list, table

Schema = dict[str, Any]

_INTRO = """The configuration is TOML. `fluxres config check PATH` reads it as a start would, and
`fluxres config reload` applies it to a running instance."""


class Key(NamedTuple):
    name: str
    example: str
    meaning: str


def tables(schema: Schema | None = None, path: str = "") -> Iterator[tuple[str, list[Key]]]:
    """Each TOML table's header, and its keys."""
    schema = schema or schemas.config()
    is_array = schema.get("type") == "array"
    schema = schema["items"] if is_array else schema
    members = dict(schema.get("properties", {}))
    if isinstance(named := schema.get("additionalProperties"), dict):
        members["NAME"] = named
    keys = [_key(name, one) for name, one in members.items() if not _is_table(one)]
    if keys:
        yield f"[[{path}]]" if is_array else f"[{path}]", keys
    for name, member in members.items():
        if _is_table(member):
            if path and name == "policy":  # A queue's, which is the same as the top one.
                yield f"[{path}.policy]", [Key("KEY", "", "Overrides that key of [policy].")]
            else:
                yield from tables(member, f"{path}.{name}".lstrip("."))


def _is_table(schema: Schema) -> bool:
    named = schema.get("additionalProperties")
    inner = named if isinstance(named, dict) else schema.get("items", {})
    return "properties" in schema or "properties" in inner


def _key(name: str, schema: Schema) -> Key:
    example = (schema.get("examples") or schema.get("enum") or [None])[0]
    meaning = schema.get("title") or schema.get("description", "")
    meaning = meaning[:1].upper() + meaning[1:].removesuffix(".") + "." * bool(meaning)
    if "enum" in schema:
        meaning += f" One of {', '.join(map(str, schema['enum']))}."
    if "maximum" in schema:
        meaning += f" From {schema['minimum']:,} to {schema['maximum']:,}."
    text = "" if example is None else json.dumps(example, separators=(", ", " = "))
    return Key(name, text, meaning.strip())


def markdown() -> str:
    parts = ["# Config keys", f"{_INTRO} [Configuration](../admin/configuration.md) has examples."]
    for header, keys in tables():
        rows = [(f"`{k.name}`", k.example and f"`{k.example}`", prose(k.meaning)) for k in keys]
        parts += [f"## `{header}`", table(["key", "example", "meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def man_pages() -> Iterator[tuple[str, str]]:
    subsections = [
        f".SS {roff(header)}\n"
        + roff_list((f"{key.name} = {key.example or '...'}", key.meaning) for key in keys)
        for header, keys in tables()
    ]
    sections = {
        "DESCRIPTION": roff(f"{_INTRO} The values below are examples."),
        "TABLES": "\n".join(subsections),
        "SEE ALSO": roff("fluxres(1), fluxres-config-check(1), fluxres-config-reload(1)"),
    }
    yield (
        "fluxres-config.5",
        man_page("fluxres-config", 5, "the keys of the configuration", sections),
    )
