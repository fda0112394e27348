"""Checks a config table against its schema, and explains the first fault to the config's author."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fluxres import schemas
from fluxres.config.jobs import parse_grace
from fluxres.model.duration import parse_retention, parse_typed_duration
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostfile import hosts_in
from fluxres.model.hosttext import ONE_NAME, measure
from fluxres.model.idset import parse_device_ids
from fluxres.model.ports import parse_ports
from fluxres.model.rformat import check_property
from fluxres.model.size import parse_size

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_TYPES = {
    "object": "a table",
    "array": "an array",
    "string": "a string",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


def _check_hosts(text: str) -> None:
    if ONE_NAME.fullmatch(text):
        return
    if (names := hosts_in(text)) != text:
        clean = brief(",".join(names.split()))
        raise InputError(f'{quote(text)} has more than host names: write "{clean}"')
    if not measure(text).hosts:
        raise InputError('it names no host: write a host list such as "n[0-15]"')


def _check_path(text: str) -> None:
    if not text.strip() or "\0" in text:
        raise InputError(f"{quote(text)} is no path: name a file, or leave the key out")


def _check_prefix(text: str) -> None:
    if any(c in ",[] " or not (c.isascii() and c.isprintable()) for c in text):
        raise InputError(
            f"{quote(text)} can't begin a host name: "
            "use printable ASCII without spaces, commas or brackets"
        )


def _check_finite(value: object) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} is not a finite number: write one")
    return True


_FORMATS: dict[str, Callable[[str], object]] = {
    "hostlist": _check_hosts,
    "idset": parse_device_ids,
    "size": parse_size,
    "ports": parse_ports,
    "path": _check_path,
    "host-prefix": _check_prefix,
    "duration": parse_typed_duration,
    "retention": parse_retention,
    "grace": parse_grace,
    "property": lambda text: check_property(text.strip()),
}


def check_config(table: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator, FormatChecker

    formats = FormatChecker(())
    for name, parse in _FORMATS.items():
        formats.checks(name, raises=InputError)(_for_strings(parse))
    formats.checks("finite", raises=InputError)(_check_finite)
    validator = Draft202012Validator(schemas.config(), format_checker=formats)
    resource = table.get("resource")
    if isinstance(resource, dict) and _are_sound(resource.get("config"), validator):
        table = table | {"resource": resource | {"config": []}}
    if error := next(validator.iter_errors(table), None):
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error.absolute_path)
        raise InputError(f"{place[1:]}: {_describe(error)}" if place else _describe(error))


def _are_sound(entries: object, validator: "Validator") -> bool:
    """Check [[resource.config]] by its distinct values, since jsonschema is slow on thousands."""
    schema = schema_of(["resource", "config"])["items"]
    keys, required = schema["properties"], set(schema["required"])
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and required <= entry.keys() <= keys.keys() for entry in entries
    ):
        return False
    for key, own in keys.items():
        values = {repr(entry[key]): entry[key] for entry in entries if key in entry}.values()
        parse, is_valid = _FORMATS.get(own.get("format", "")), validator.evolve(schema=own).is_valid
        try:
            for value in values:
                if parse and isinstance(value, str):
                    parse(value)
                elif not is_valid(value):
                    return False
        except InputError:
            return False
    return True


def schema_of(names: list[str]) -> dict[str, Any]:
    """The schema of the key with these dotted names. It is empty if the key has none."""
    schema = schemas.config()
    for name in names:
        schema = schema.get("properties", {}).get(name) or schema.get("additionalProperties") or {}
    return schema


def _for_strings(parse: Callable[[str], object]) -> Callable[[object], bool]:
    """Turn a parser into a check of a format, which jsonschema calls with values of any type."""

    def check(value: object) -> bool:
        if isinstance(value, str):
            parse(value)
        return True

    return check


def _describe(error: "ValidationError") -> str:
    schema: Any = error.schema
    value: Any = error.instance
    found = brief(json.dumps(value, default=str))
    match error.validator:
        case "format":
            return str(error.cause)
        case "additionalProperties":
            key = next(key for key in value if key not in schema["properties"])
            if table_header := next(_tables_with_key(key, schema, list(error.absolute_path)), None):
                return f"unknown key {quote(key)}: put it under {table_header}"
            return f"unknown key {quote(key)}: {_suggest(key, schema['properties'])}"
        case "required":
            key = next(key for key in schema["required"] if key not in value)
            return f"the key '{key}' is missing: add {key} = {_example(schema['properties'][key])}"
        case "enum":
            return f"{found} is not a mode: {_suggest(str(value), schema['enum'])}"
        case "minimum" | "maximum":
            most = f"to {schema['maximum']}" if "maximum" in schema else "or more"
            return f"{found} is out of range: use {schema['minimum']} {most}"
        case _:
            kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
            expected = schema.get("description") or ", or ".join(_TYPES[kind] for kind in kinds)
            if schema.get("format") == "idset":
                expected += " of ids"
            example = f", such as {_example(schema)}" if "examples" in schema else ""
            return f"expected {expected}{example}, and found {found}"


def _tables_with_key(key: str, schema: dict[str, Any], path: list[str | int]) -> Iterator[str]:
    """The headers of the tables below this one that have a key of this name."""
    for name, member in schema.get("properties", {}).items():
        table, header = member.get("items", member), ".".join(map(str, [*path, name]))
        if key in table.get("properties", ()):
            yield f"[[{header}]]" if "items" in member else f"[{header}]"
        yield from _tables_with_key(key, table, [*path, name])


def _example(schema: dict[str, Any]) -> str:
    """The schema's first example, written as TOML."""
    return json.dumps(schema["examples"][0], separators=(", ", " = "))


def _suggest(word: str, choices: Iterable[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(word.strip().lower()[:80], list(choices), n=1, cutoff=0.5)
    guess = f"did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}{'Use' if guess else 'use'} one of {', '.join(choices)}"
