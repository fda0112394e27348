"""The error for bad input, and how users' text is made safe to print."""

from collections.abc import Iterator
from contextlib import contextmanager

_QUOTE_MAX_CHARS = 80


class InputError(ValueError):
    """Input that cannot be used. Its message is one line with the value, the cause and the fix."""


class AmbiguousError(InputError):
    """A value that has two likely readings."""


def ambiguous(text: str, readings: dict[str, str]) -> AmbiguousError:
    """`readings` maps each clear spelling of the value to what it means."""
    choices = ", or ".join(
        f"{brief(clear, 400)} for {meaning}" for clear, meaning in readings.items()
    )
    return AmbiguousError(f"{quote(text)} has two readings: write {choices}")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, such as a file or a key, in front of any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def inert(text: str) -> str:
    """Spell out control characters, so that a terminal shows the text and does not obey it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def brief(value: object, max_chars: int = _QUOTE_MAX_CHARS) -> str:
    """Cut a value that may be huge, so that it fits in a message."""
    text = str(value)
    return inert(text if len(text) <= max_chars else text[: max_chars - 3] + "...")


def quote(value: object) -> str:
    return f"'{brief(value)}'"


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def describe(error: Exception) -> str:
    """An error's message, without the '[Errno 2]' that Python puts before it."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
