"""Converts between the vertices inside a node and a rank's shape and memory, in both directions."""

import re
from collections.abc import Iterator

from fluxres.model.graph.values import CONTAINMENT, Part, Vertex
from fluxres.model.idset import IdSet
from fluxres.model.shape import Domain, Shape

Parts = dict[int, Part]
"""A node's parts by number, parents first. A part keeps its number when others are dropped."""

Amount = tuple[int, str]  # A size and its unit.

SOCKET_TYPES = ("socket", "package")
NUMA_TYPES = ("numanode", "numa")

_MEMORY_UNIT = re.compile(r"(?:([kmgtp])i?)?(?:b|bytes?)?", re.IGNORECASE | re.ASCII)
_FLUXION_MAX_SIZE = 2**31 - 1


def memory_unit_bytes(unit: str) -> int | None:
    """The bytes in a unit, or None if it is unknown.

    Memory comes in powers of two, so GB is GiB.
    """
    if not unit or not (match := _MEMORY_UNIT.fullmatch(unit)):
        return None
    return 1 << 10 * " kmgtp".index((match[1] or " ").lower())


def round_memory(size_bytes: int) -> Amount:
    """Round down to whole GB if possible, since Fluxion's jobs ask in the vertex's unit."""
    for unit, shift in (("GB", 30), ("MB", 20)):
        if size_bytes >> shift:
            return min(size_bytes >> shift, _FLUXION_MAX_SIZE), unit
    return size_bytes, "B"


def bytes_in(amount: Amount) -> int:
    return amount[0] * (memory_unit_bytes(amount[1]) or 0)


def memory_of(parts: Parts) -> int | None:
    """The bytes of the memory vertices that have a unit, or None if there is no such vertex."""
    pools = [p.vertex for p in parts.values() if p.vertex.type == "memory" and p.vertex.unit]
    return sum(bytes_in((pool.size, pool.unit)) for pool in pools) if pools else None


def shape_of(parts: Parts) -> Shape:
    below: dict[int, dict[str, list[int]]] = {0: {"core": [], "gpu": []}}
    for part in parts.values():
        if part.vertex.type in ("core", "gpu"):
            for number in _ancestors(parts, part):
                ids = below.setdefault(number, {"core": [], "gpu": []})
                ids[part.vertex.type].append(part.vertex.id)

    def domain(number: int) -> Domain:
        return Domain(IdSet(below[number]["core"]), IdSet(below[number]["gpu"]))

    def domains(types: tuple[str, ...]) -> tuple[Domain, ...]:
        found = (domain(n) for n, part in parts.items() if n in below and part.vertex.type in types)
        return tuple(one for one in found if one.cores)

    pus = sum(part.vertex.type == "pu" for part in parts.values())
    return Shape(*domain(0), pus, domains(SOCKET_TYPES), domains(NUMA_TYPES))


def fit_ids(parts: Parts, shape: Shape) -> Parts:
    """Add and drop parts, so that the cores and GPUs are exactly those of `shape`.

    A node that has no cores or sockets yet gets the shape's sockets too.
    """
    wanted = {"core": shape.cores, "gpu": shape.gpus}
    unwanted = {
        number
        for number, (vertex, _, _) in parts.items()
        if vertex.type in wanted and vertex.id not in wanted[vertex.type]
    }
    fitted, present = _without(parts, unwanted), shape_of(parts)
    missing = Domain(shape.cores - present.cores, shape.gpus - present.gpus)
    number = max(parts, default=0)

    def add(type_: str, id_: int, parent: int) -> int:
        nonlocal number
        number += 1
        prefix = f"{fitted[parent].vertex.paths[0][1]}/" if parent else ""
        fitted[number] = Part(_new_vertex(type_, id_, prefix), parent)
        return number

    def fill(parent: int, ids: Domain) -> Domain:
        for type_, missed, held in zip(("core", "gpu"), missing, ids, strict=True):
            for id_ in missed & held:
                add(type_, id_, parent)
        return Domain(missing.cores - ids.cores, missing.gpus - ids.gpus)

    if not any(part.vertex.type in ("core", *SOCKET_TYPES) for part in parts.values()):
        for id_, socket in enumerate(shape.sockets):
            missing = fill(add("socket", id_, 0), socket)
    fill(0, missing)
    return fitted


def fit_memory(parts: Parts, amount: Amount, number: int) -> Parts:
    """Replace the memory vertices by a single one, which gets the part number `number`."""
    pools = {n for n, part in parts.items() if part.vertex.type == "memory"}
    pool = _new_vertex("memory", 0, "")._replace(size=amount[0], unit=amount[1])
    return _without(parts, pools) | {number: Part(pool)}


def _new_vertex(type_: str, id_: int, prefix: str) -> Vertex:
    return Vertex(type_, id_, f"{type_}{id_}", type_, ((CONTAINMENT, f"{prefix}{type_}{id_}"),))


def _ancestors(parts: Parts, part: Part) -> Iterator[int]:
    while part.parent:
        yield part.parent
        part = parts[part.parent]
    yield 0


def _without(parts: Parts, unwanted: set[int]) -> Parts:
    """Drop some parts, and move their children up. A core's threads are dropped with the core."""
    kept: Parts = {}
    for number, part in parts.items():
        if number not in unwanted and not (part.vertex.type == "pu" and part.parent in unwanted):
            parent = next(
                holder for holder in _ancestors(parts, part) if not holder or holder in kept
            )
            kept[number] = part if parent == part.parent else part._replace(parent=parent)
    return kept
