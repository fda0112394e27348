"""Readers for the kinds of value that occur in several parts of a jobspec."""

import contextlib
from collections.abc import Collection

from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.model.templates import check_path

MAX_COUNT = 2**24


def known_keys(table: Field, known: Collection[str]) -> Field:
    """Returns `table`, unless it has a key that fluxres would have to ignore."""
    for key, value in table.expect(dict).items():
        if key not in known and value is not None:
            table.get(key).fail(
                f"fluxres cannot do this: leave it out. It knows {', '.join(sorted(known))}"
            )
    return table


def one_of(field: Field, *choices: str) -> str:
    if field.value not in choices:
        field.fail(f"fluxres cannot do this: use {' or '.join(choices)}")
    return field.text()


def positive_count(field: Field) -> int:
    if not 0 < (count := field.count()) <= MAX_COUNT:
        field.fail(f"{count} is out of range: use 1 to {MAX_COUNT}")
    return count


def os_text(field: Field) -> str:
    """Text for a system call. Bytes that are not UTF-8 travel as Python's surrogate escapes."""
    text = field.text()
    try:
        passable = b"\0" not in text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        passable = False
    if not passable:
        field.fail("a NUL or half a surrogate pair cannot be passed to a program: leave it out")
    return text


def path_template(field: Field) -> str:
    path = os_text(field)
    try:
        return path and check_path(path)
    except InputError as error:
        field.fail(error)


def variables(table: Field) -> dict[str, str]:
    """Environment variables. One whose value is null is left unset."""
    environment = table.expect(dict)
    with contextlib.suppress(TypeError, UnicodeError):  # The usual case, 20 times as fast.
        names = "".join(environment)
        text = (names + "".join(environment.values())).encode()
        if not (b"\0" in text or "=" in names or "" in environment):
            return dict(environment)
    environment = {}
    for name, value in table.members():
        if not name or "=" in name:
            value.fail("a variable's name must not be empty, or hold '='")
        if value.value is not None:
            environment[os_text(Field(name, table.path))] = os_text(value)
    return environment
