"""R, version 1 (RFC 20).

Flux refuses anything but cores and GPUs under `children`, so memory and the layout inside a
node travel under `attributes.fluxres`.
"""

from collections.abc import Iterator
from typing import Any

from fluxres.model import rankmap
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, located, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Domain, Shape

_NOT_IN_PROPERTY = "!&'\"^`|()"


def encode_r(resources: ResourceSet) -> dict[str, Any]:
    execution: dict[str, Any] = {
        "R_lite": [
            {"rank": str(ranks), "children": _encode_ids(cores, gpus)}
            for (cores, gpus), ranks in resources.ranks_by_ids().items()
        ],
        "starttime": resources.starttime,
        "expiration": resources.expiration,
        "nodelist": [str(resources.hosts)],
    }
    if resources.properties:
        execution["properties"] = {k: str(v) for k, v in sorted(resources.properties.items())}
    if resources.nslots:
        execution["nslots"] = resources.nslots
    document: dict[str, Any] = {"version": 1, "execution": execution}
    if resources.scheduling is not None:
        document["scheduling"] = resources.scheduling
    ours = {
        "memory": {str(ranks): size for size, ranks in resources.memory.items()},
        "layout": {str(r): _encode_layout(s) for s, r in resources.shapes.items() if s.has_layout},
    }
    if any(ours.values()):
        document["attributes"] = {"fluxres": {key: value for key, value in ours.items() if value}}
    return document


def with_pools(document: dict[str, Any], pools: dict[str, Any] | None) -> dict[str, Any]:
    """Add pools to an R document.

    Pools belong to no rank, so a resource set does not hold them, and `decode_r` skips them.
    """
    if pools:
        document.setdefault("attributes", {}).setdefault("fluxres", {})["pools"] = pools
    return document


def encode_shape(shape: Shape) -> dict[str, Any]:
    return _encode_ids(shape.cores, shape.gpus) | _encode_layout(shape)


def _encode_ids(cores: IdSet, gpus: IdSet) -> dict[str, Any]:
    return {"core": str(cores), "gpu": str(gpus)} if gpus else {"core": str(cores)}


def _encode_layout(shape: Shape) -> dict[str, Any]:
    layout = {
        "pus": shape.pus,
        "sockets": [_encode_ids(*domain) for domain in shape.sockets],
        "numa_nodes": [_encode_ids(*domain) for domain in shape.numa_nodes],
    }
    return {key: value for key, value in layout.items() if value}


def decode_r(document: object) -> ResourceSet:
    """Read decoded R into a resource set. A fault raises an InputError that names its key."""
    root = Field(document)
    if (version := root.get("version")).expect(int) != 1:
        version.fail(f"{brief(version.value)} is not known: only R version 1 can be read")
    execution = root.get("execution")
    shapes = _decode_r_lite(execution.get("R_lite"))
    nodes = _decode_nodelist(execution.get("nodelist"), IdSet.union_of(shapes.values()))
    ours = root.get("attributes", {}).get("fluxres", {})
    return ResourceSet(
        nodes,
        _add_layouts(shapes, ours.get("layout", {}), nodes.ranks),
        rankmap.group(
            (size.count(), ranks) for ranks, size in _by_ranks(ours.get("memory", {}), nodes.ranks)
        ),
        rankmap.group(_decode_properties(execution.get("properties", {}), nodes.ranks)),
        *decode_lifetime(execution),
        execution.get("nslots", 0).count(),
        decode_scheduling(root),
    )


def decode_lifetime(holder: Field) -> tuple[float, float]:
    """Read the keys `starttime` and `expiration`. Each is 0 if it is absent."""
    starttime = holder.get("starttime", 0).number()
    expiration = holder.get("expiration", 0).number()
    if 0 < expiration <= starttime:
        holder.get("expiration").fail("it must be later than starttime, or 0 for none")
    return starttime, expiration


def decode_scheduling(holder: Field) -> dict[str, Any] | None:
    scheduling = holder.get("scheduling", None)
    return None if scheduling.value is None else scheduling.expect(dict)


def decode_shape(document: object) -> Shape:
    field = Field(document)
    cores, gpus = _decode_ids(field)
    return _decode_layout(field)._replace(cores=cores, gpus=gpus)


def check_property(name: str) -> None:
    if not name or not name.isprintable() or any(c in _NOT_IN_PROPERTY for c in name):
        raise InputError(
            f"bad property name {quote(name)}: use printable text with none of {_NOT_IN_PROPERTY}"
        )


def _decode_ids(field: Field) -> Domain:
    return Domain(field.get("core", "").idset(), field.get("gpu", "").idset())


def _decode_r_lite(r_lite: Field) -> dict[Shape, IdSet]:
    entries = []
    for entry in r_lite.items():
        children = entry.get("children")
        for name, child in children.members():
            if name not in ("core", "gpu"):
                child.fail("R has only 'core' and 'gpu' here: correct the key or leave it out")
        entries.append((Shape(*_decode_ids(children)), entry.get("rank").idset()))
    ranks = IdSet.union_of(ranks for _, ranks in entries)
    if sum(len(ranks) for _, ranks in entries) != len(ranks):
        seen = IdSet()
        for entry, (_, ranks) in zip(r_lite.items(), entries, strict=True):
            if again := ranks & seen:
                entry.fail(f"an earlier entry has {name_ranks(again)} too: list each rank once")
            seen |= ranks
    return rankmap.group(entries)


def _decode_nodelist(nodelist: Field, ranks: IdSet) -> Nodes:
    texts = [item.text() for item in nodelist.items()]
    try:
        if len(ranks) > MAX_HOSTS:
            raise InputError(f"R_lite has {len(ranks)} ranks, and the limit is {MAX_HOSTS}")
        return Nodes(ranks, Hostlist.parse(",".join(texts)))
    except InputError as error:
        nodelist.fail(error)


def _decode_properties(properties: Field, known: IdSet) -> Iterator[tuple[str, IdSet]]:
    for name, field in properties.members():
        with located(properties.path):
            check_property(name)
        yield name, _within(field, field.idset(), known)


def _within(field: Field, ranks: IdSet, known: IdSet) -> IdSet:
    if not ranks <= known:
        field.fail(f"R_lite has no {name_ranks(ranks - known)}: add them there or drop them here")
    return ranks


def _by_ranks(table: Field, known: IdSet) -> list[tuple[IdSet, Field]]:
    """Read an object whose keys are idsets. The idsets must not overlap."""
    members = [
        (_within(field, Field(key, table.path).idset(), known), field)
        for key, field in table.members()
    ]
    if sum(len(ranks) for ranks, _ in members) != len(IdSet.union_of(r for r, _ in members)):
        table.fail("a rank stands under two keys: list each rank once")
    return members


def _decode_layout(field: Field) -> Shape:
    return Shape(
        pus=field.get("pus", 0).count(),
        sockets=tuple(map(_decode_ids, field.get("sockets", []).items())),
        numa_nodes=tuple(map(_decode_ids, field.get("numa_nodes", []).items())),
    )


def _add_layouts(shapes: dict[Shape, IdSet], table: Field, known: IdSet) -> dict[Shape, IdSet]:
    layouts = rankmap.group((_decode_layout(f), ranks) for ranks, f in _by_ranks(table, known))
    laid_out = []
    for shape, layout, ranks in rankmap.cross(shapes, layouts):
        assert shape is not None, "every rank has a shape"
        whole = layout._replace(cores=shape.cores, gpus=shape.gpus) if layout else shape
        if not whole.has_sound_layout:
            table.fail(f"it has ids that R_lite lacks on {name_ranks(ranks)}: make them agree")
        laid_out.append((whole, ranks))
    return rankmap.group(laid_out)
