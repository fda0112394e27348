"""A child instance's config, in any form that Flux's --conf takes, as KEY=VALUE settings."""

import json
import os

from fluxres.client.jobs.inheritance import read_text
from fluxres.model.errors import InputError, quote


def settings_of(values: list[str]) -> list[str]:
    """Each value is KEY=VALUE, a file, or some lines of TOML or JSON."""
    settings = []
    for value in values:
        if "\n" in value or value.lstrip().startswith("{"):
            settings += _settings_in_text(value, "--conf")
        elif "=" in value or not os.path.exists(value):
            settings.append(value)
        else:
            settings += settings_in(value)
    return settings


def settings_in(path: str) -> list[str]:
    return _settings_in_text(read_text(path), quote(path))


def _settings_in_text(text: str, source: str) -> list[str]:
    from fluxres.model.tomltext import parse_toml

    try:
        table = json.loads(text) if text.lstrip().startswith("{") else parse_toml(text)
        return [f"{key}={_toml(value)}" for key, value in table.items()]
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{source} is no config in TOML or JSON: {error}") from None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
