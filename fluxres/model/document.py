"""Reads decoded JSON with type checks, so that each error names its place in the document."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from fluxres.model.errors import InputError, brief

if TYPE_CHECKING:
    from fluxres.model.idset import IdSet

T = TypeVar("T")

_TYPE_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}
_MAX_NUMBER = 2**63 - 1
_REQUIRED = object()


class Field:
    """One value of a document, and the path that led to it."""

    __slots__ = ("_parent", "_step", "value")

    def __init__(self, value: object, path: str | int = "", parent: "Field | None" = None) -> None:
        """With `parent`, `path` is just the key or the index within that."""
        self.value, self._step, self._parent = value, path, parent

    @property
    def path(self) -> str:
        """Such as graph.nodes[3].id. It is put together only when it is asked for."""
        if self._parent is None:
            return str(self._step)
        above = self._parent.path
        if isinstance(self._step, int):
            return f"{above}[{self._step}]"
        return f"{above}.{brief(self._step)}" if above else brief(self._step)

    def fail(self, problem: object) -> NoReturn:
        raise InputError(f"{self.path}: {problem}" if self.path else str(problem)) from None

    def expect(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            found = _TYPE_NAMES.get(type(self.value), type(self.value).__name__)
            self.fail(f"expected {_TYPE_NAMES[kind]}, found {found}")
        return self.value

    def get(self, key: str, default: object = _REQUIRED) -> "Field":
        """The value under `key`.

        It is required unless there is a default. Null counts as absent.
        """
        value = self.expect(dict).get(key)
        if value is None and default is _REQUIRED:
            self.fail(f"the key '{key}' is missing: add it")
        return Field(default if value is None else value, key, self)

    def members(self) -> Iterator[tuple[str, "Field"]]:
        members: dict[str, Any] = self.expect(dict)
        return ((key, Field(value, key, self)) for key, value in members.items())

    def items(self) -> Iterator["Field"]:
        return (Field(item, i, self) for i, item in enumerate(self.expect(list)))

    def text(self) -> str:
        return self.expect(str)

    def count(self) -> int:
        if not 0 <= (count := self.expect(int)) <= _MAX_NUMBER:
            self.fail(f"{brief(count)} is out of range: use 0 to {_MAX_NUMBER}")
        return count

    def number(self) -> float:
        number = self.count() if type(self.value) is int else self.expect(float)
        if not 0 <= number <= _MAX_NUMBER:
            self.fail(f"{number} is out of range: use 0 to {_MAX_NUMBER}")
        return float(number)

    def idset(self, *, strict: bool = True) -> "IdSet":
        from fluxres.model.idset import IdSet

        text = self.text()
        try:
            return IdSet.parse(text, strict=strict)
        except InputError as error:
            self.fail(error)


def nests_deeper(document: object, max_depth: int) -> bool:
    """Whether objects and arrays nest more than `max_depth` deep. This check does not recurse."""
    level: list[Any] = [document] if isinstance(document, dict | list) else []
    for _ in range(max_depth):
        members = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in members for item in items if isinstance(item, dict | list)]
    return bool(level)
