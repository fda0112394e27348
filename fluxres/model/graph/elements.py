"""Checks one JGF vertex or edge, and fills in the defaults that Fluxion leaves out."""

from typing import NamedTuple

from fluxres.model.document import Field
from fluxres.model.errors import brief, located, quote
from fluxres.model.graph.limits import MAX_DEPTH, MAX_STRING_CHARS
from fluxres.model.graph.subtree import NUMA_TYPES, SOCKET_TYPES, memory_unit_bytes
from fluxres.model.graph.values import CONTAINMENT, Label, Pairs, Vertex, number_in
from fluxres.model.idset import MAX_ID
from fluxres.model.rformat import decode_shape
from fluxres.model.shape import Shape

NODE_TYPES = ("node", "storage_node")
NO_RANK = -1

_COUNTED_TYPES = (*NODE_TYPES, "core", "gpu", "memory", "pu", *SOCKET_TYPES, *NUMA_TYPES)


class Prototype(NamedTuple):
    """A vertex apart from its place, so that equal vertices of different nodes share one value.

    Its paths hold only their last step. The `exact_` fields are our writer's notes on a node.
    """

    vertex: Vertex
    exact_shape: Shape | None
    exact_memory: int | None


def decode_id(field: Field) -> str:
    return str(field.count()) if type(field.value) is int else _text(field)


def decode_rank(metadata: Field) -> int:
    field = metadata.get("rank", NO_RANK)
    if not NO_RANK <= (rank := field.expect(int)) <= MAX_ID:
        field.fail(f"{brief(rank)} is out of range: use 0 to {MAX_ID}, or -1 for none")
    return rank


def decode_prototype(metadata: Field) -> Prototype:
    ours = metadata.get("fluxres", {})
    shape, memory = ours.get("shape", None), ours.get("memory", None)
    return Prototype(
        _decode_vertex(metadata),
        None if shape.value is None else _decode_shape(shape),
        None if memory.value is None else memory.count(),
    )


def decode_labels(metadata: Field) -> list[Label]:
    """Read an edge's labels. Older Fluxion writes them as `name: {subsystem: relationship}`."""
    old = metadata.get("name", None)
    if isinstance(old.value, dict) and old.value:
        return [Label(*pair) for pair in _pairs(old)]
    default = Label()
    return [
        Label(
            _text(metadata.get("subsystem", default.subsystem)),
            _text(metadata.get("relationship", default.relationship)),
        )
    ]


def _decode_vertex(metadata: Field) -> Vertex:
    type_ = _decode_type(metadata.get("type"))
    leaves = decode_leaves(metadata.get("paths"))
    basename = _text(metadata.get("basename", "")) or type_
    name = _text(metadata.get("name", ""))
    leaf = dict(leaves).get(CONTAINMENT, min(leaves)[1])
    given_id = metadata.get("id", None)
    if given_id.value is None:
        id_ = number_in(name or leaf)
    else:
        id_ = -1 if given_id.expect(int) == -1 else given_id.count()
    named_by_id = given_id.value is not None and id_ >= 0 and type_ not in NODE_TYPES
    if type_ in ("core", "gpu") and not 0 <= id_ <= MAX_ID:
        given_id.fail(f"a {type_} needs a number: give it an id from 0 to {MAX_ID}")
    unit = metadata.get("unit", "")
    if type_ == "memory" and _text(unit) and not memory_unit_bytes(unit.text()):
        unit.fail(f"{quote(unit.value)} is no unit of memory: use B, KB, MB, GB or TB")
    return Vertex(
        type_,
        id_,
        name or (f"{basename}{id_}" if named_by_id else leaf),
        basename,
        leaves,
        metadata.get("size", 1).count(),
        _text(unit),
        metadata.get("status", 0).count(),
        _decode_properties(metadata.get("properties", {})),
    )


def _decode_type(field: Field) -> str:
    """Read a vertex's type.

    The types that we count are known in any letter case. Otherwise 'Core' would pass for a type of
    the site's own, and the core would be lost in silence.
    """
    if not (plain := _text(field).strip().lower()):
        field.fail("it is empty: name a type, such as node or core")
    return plain if plain in _COUNTED_TYPES else field.text()


def decode_leaves(paths: Field) -> Pairs:
    """Check a vertex's paths, and return the last step of each, by subsystem."""
    pairs = _pairs(paths)
    if not pairs:
        paths.fail('it is empty: give a path, such as {"containment": "/cluster0/node0"}')
    for subsystem, path in pairs:
        if not path.startswith("/") or path.endswith("/"):
            paths.get(subsystem).fail(f"{quote(path)} is no path: write it like /cluster0/node0")
        if path.count("/") > MAX_DEPTH:
            paths.get(subsystem).fail(f"it is past the limit of {MAX_DEPTH} levels: use fewer")
    return tuple((subsystem, path.rpartition("/")[2]) for subsystem, path in pairs)


def _decode_properties(properties: Field) -> Pairs:
    if isinstance(properties.value, list):  # Older Fluxion lists bare names.
        return tuple(sorted({(_text(name), "") for name in properties.items()}))
    return tuple(sorted(_pairs(properties)))


def _decode_shape(field: Field) -> Shape:
    with located(field.path):
        shape = decode_shape(field.value)
    if not shape.has_sound_layout:
        field.fail("a socket or NUMA node has ids that the node lacks: make them agree")
    return shape


def _pairs(field: Field) -> Pairs:
    return tuple((_short(key, field), _text(value)) for key, value in field.members())


def _text(field: Field) -> str:
    return _short(field.expect(str), field)


def _short(text: str, field: Field) -> str:
    if len(text) > MAX_STRING_CHARS:
        field.fail(f"a string is past the limit of {MAX_STRING_CHARS} characters: shorten it")
    return text
