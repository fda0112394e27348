"""A resource set as pieces of encoded JSON, in each format of `resource.discover` but XML."""

import json
from collections.abc import Callable, Iterator

from fluxres.model.byrank import encode_by_rank
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r, with_pools
from fluxres.modules.resource.state import State

FORMATS = ("R", "by_rank", "xml", "jgf")
PIECE_BYTES = 2**20

Piece = tuple[IdSet, bytes]


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def pieces(name: str, state: State, ranks: IdSet) -> Iterator[Piece]:
    """Always at least one."""
    if name == "jgf":
        from fluxres.model.graph import jgf_pieces

        texts = jgf_pieces(state.resources, state.inventory.graph, ranks, PIECE_BYTES)
        return ((held, text.encode()) for held, text in texts)
    pools = {name: supply.to_json() for name, supply in state.pools.items()}
    form = (lambda part: with_pools(encode_r(part), pools)) if name == "R" else encode_by_rank
    return _halved(form, state.resources.select(ranks))


def _halved(form: Callable[[ResourceSet], object], resources: ResourceSet) -> Iterator[Piece]:
    body, ranks = encode(form(resources)), resources.ranks
    if len(body) <= PIECE_BYTES or len(ranks) <= 1:
        yield ranks, body
        return
    lower = ranks.head(len(ranks) // 2)
    yield from _halved(form, resources.select(lower))
    yield from _halved(form, resources.select(ranks - lower)._replace(scheduling=None))
