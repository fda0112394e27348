"""Vertices and edges as msgspec structs, which decode several times as fast as dicts.

They only know the type of each field. `elements` checks the values, and words the errors.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from fluxres.model.document import Field
from fluxres.model.errors import brief, located, quote
from fluxres.model.graph import elements
from fluxres.model.graph.limits import MAX_STRING_CHARS
from fluxres.model.idset import MAX_ID

T = TypeVar("T")

Id = (
    Annotated[str, msgspec.Meta(max_length=MAX_STRING_CHARS)]
    | Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
)


class VertexMetadata(msgspec.Struct, gc=False):
    type: str
    paths: dict[str, str]
    id: int | None = None
    name: str | None = None
    basename: str | None = None
    size: int | None = None
    unit: str | None = None
    status: int | None = None
    rank: Annotated[int, msgspec.Meta(ge=elements.NO_RANK, le=MAX_ID)] | None = None
    properties: dict[str, str] | list[str] | None = None
    fluxres: dict[str, Any] | None = None

    def as_field(self) -> Field:
        return Field(msgspec.structs.asdict(self), "metadata")


class VertexRecord(msgspec.Struct, gc=False):
    id: Id
    metadata: VertexMetadata


class EdgeMetadata(msgspec.Struct, gc=False):
    subsystem: Any = None
    relationship: Any = None
    name: Any = None


class EdgeRecord(msgspec.Struct, gc=False):
    source: Id
    target: Id
    metadata: EdgeMetadata | None = None


class Reader(Generic[T]):
    """Makes records of JSON text, or of decoded items."""

    def __init__(self, kind: type[T], key: str, check: Callable[[Field], None]) -> None:
        self._kind, self._key, self._check = kind, key, check
        self.decode = msgspec.json.Decoder(list[kind]).decode  # type: ignore[valid-type]

    def convert(self, items: Sequence[Any], position: int) -> list[T]:
        """`position` is that of the first item in its array. Records are left as they are."""
        if items and isinstance(items[0], self._kind):
            return list(items)
        return [self._convert(item, at) for at, item in enumerate(items, position)]

    def _convert(self, item: object, position: int) -> T:
        try:
            return msgspec.convert(item, self._kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            field = Field(item, f"graph.{self._key}[{position}]")
            self._check(field)
            field.fail(brief(error, 200))


def plain(metadata: EdgeMetadata | None) -> dict[str, Any] | None:
    return None if metadata is None else msgspec.structs.asdict(metadata)


def _check_vertex(item: Field) -> None:
    id_ = elements.decode_id(item.get("id"))
    with located(f"vertex {quote(id_)}"):
        metadata = Field(item.value).get("metadata")
        elements.decode_prototype(metadata)
        elements.decode_rank(metadata)


def _check_edge(item: Field) -> None:
    for end in ("source", "target"):
        elements.decode_id(item.get(end))
    elements.decode_labels(item.get("metadata", {}))


VERTICES = Reader(VertexRecord, "nodes", _check_vertex)
EDGES = Reader(EdgeRecord, "edges", _check_edge)
