"""How a scheduler is named: NAME or PATH[:CLASS], then ,KEY=VALUE for each of its parameters."""

from collections.abc import Mapping

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, quote

_BEFORE_KEY = lazy_regex(r"\s*,\s*(?=[A-Za-z_][\w-]*\s*=)")


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    """The name or path, and the text of each parameter."""
    name, *pairs = _BEFORE_KEY.split(spec.strip())
    params: dict[str, str] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if (key := key.replace("-", "_")) in params:
            raise InputError(f"the parameter {quote(key)} is given twice: give it once")
        params[key] = value
    return name, params


def join_spec(name: str, params: Mapping[str, str]) -> str:
    for key, value in params.items():
        if len(_BEFORE_KEY.split(f",{key}={value}")) != 2 or not value.isprintable():
            raise InputError(
                f"{quote(f'{key}={value}')} cannot be a parameter: "
                "use a plain name, and a value of one line that has no ',WORD='"
            )
    return ",".join([name, *(f"{key}={value}" for key, value in params.items())])


def is_path(name: str) -> bool:
    return "/" in name or name.partition(":")[0].endswith(".py")
