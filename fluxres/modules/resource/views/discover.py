"""`resource.discover`: the base set, and then the ranks that are added or replaced.

A stream keeps only what it last sent, so a slow reader's backlog merges by itself.
"""

from collections.abc import AsyncGenerator
from typing import NamedTuple

from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.state import State
from fluxres.modules.resource.views import bulk, formats
from fluxres.modules.resource.views.formats import Piece
from fluxres.wire.message import Json


class Query(NamedTuple):
    format: str
    ranks: IdSet  # Without a filter, every rank there could ever be.
    eager: bool
    follow: bool
    since: int | None


class Responder:
    """Puts the head on each piece. Only an answer's last piece moves `seq` and `complete` on."""

    def __init__(self, query: Query, epoch: str, resumed_at: int | None) -> None:
        self.complete, self.started = False, False
        self._query, self._seq = query, resumed_at or 0
        self._first = {"epoch": epoch, "snapshot": resumed_at is None}

    @property
    def is_over(self) -> bool:
        return self.complete and not self._query.follow

    def piece(self, piece: Piece, missing: IdSet, more: Json | None = None) -> bulk.Response:
        head = {
            "seq": self._seq,
            "ranks": str(piece[0]),
            "complete": self.complete,
            "missing": str(missing & self._query.ranks),
        }
        first, self.started = {} if self.started else self._first, True
        return bulk.Response(head | (more or {}) | first, "resources", piece[1])

    def last(
        self, piece: Piece, missing: IdSet, state: State, complete: bool, removed: IdSet
    ) -> bulk.Response:
        self._seq, self.complete = state.seq, self.complete or complete
        gone = {"removed": str(removed)} if removed else {}
        pools = {"pools": state.pools_json()} if state.pools else {}
        return self.piece(piece, missing, gone | pools | {"inventory_seq": state.inventory_seq})


async def follow(reslog: Reslog, query: Query) -> AsyncGenerator[bulk.Response, None]:
    steps = None if query.since is None else reslog.steps_after(query.since)
    out = Responder(query, reslog.epoch, None if steps is None else query.since)
    sent, held, inventory_seq = ResourceSet(), EMPTY, -1
    if steps is not None:
        known, news = reslog.state.resources, IdSet.union_of(step.inventory for step in steps)
        sent, held = known.select(known.ranks - news), known.ranks | news
    while not out.is_over:
        state = reslog.state
        if state.inventory_seq == inventory_seq or not (query.eager or state.complete):
            await reslog.changed.wait()
            continue
        ranks = state.resources.differences_from(sent) & query.ranks
        removed = (held - state.resources.ranks) & query.ranks
        sent, held, inventory_seq = state.resources, state.resources.ranks, state.inventory_seq
        # A reader of all ranks pairs this with monitor, so it must hear of a change undone too.
        is_whole = state.nodes.ranks <= query.ranks
        if is_whole or ranks or removed or not out.started or state.complete != out.complete:
            pieces = formats.pieces(query.format, state, ranks)
            piece = next(pieces)
            for following in pieces:
                yield out.piece(piece, state.unknown)
                piece = following
            yield out.last(piece, state.unknown, state, state.complete, removed)
