"""Facts that travel with an error, so that a caller need not parse its text.

An error stays a plain OSError or InputError, so `except FileNotFoundError` still catches ENOENT.
"""

from typing import Any, TypeVar

E = TypeVar("E", bound=Exception)


def with_facts(error: E, /, **facts: object) -> E:
    """Add facts to an error, and return it. A value that is not JSON is sent as its `str`."""
    vars(error)["facts"] = facts_of(error) | facts
    return error


def facts_of(error: BaseException) -> dict[str, Any]:
    return getattr(error, "facts", {})
