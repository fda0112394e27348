"""`resource.discover`: the base set, and then the ranks that are added or replaced.

A stream keeps only what it last sent, so a slow reader's backlog merges by itself.
"""

from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

from fluxres.messages.resource import Discovered, Since
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.modules.resource import bulk
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.state import State
from fluxres.modules.resource.views import formats
from fluxres.modules.resource.views.changes import Changes
from fluxres.modules.resource.views.formats import Piece


class Query(NamedTuple):
    format: str
    ranks: IdSet  # Without a filter, every rank there could ever be.
    eager: bool
    follow: bool
    since: Since | None


class Responder:
    """Puts the head on each piece. Only an answer's last piece moves `seq` and `complete` on."""

    def __init__(self, query: Query, epoch: str, resumed_at: int | None) -> None:
        self.complete, self.started = False, False
        self._query, self._seq = query, resumed_at or 0
        self._first = {"epoch": epoch, "snapshot": resumed_at is None}

    @property
    def is_over(self) -> bool:
        return self.complete and not self._query.follow

    def piece(self, piece: Piece, missing: IdSet, **more: Any) -> bulk.Response:
        more |= {} if self.started else self._first
        missing, self.started = missing & self._query.ranks, True
        head = Discovered(self._seq, piece[0], self.complete, missing, {}, **more)
        return bulk.Response.of(head, "resources", piece[1])

    def last(
        self, piece: Piece, missing: IdSet, state: State, complete: bool, removed: IdSet
    ) -> bulk.Response:
        self._seq, self.complete = state.seq, self.complete or complete
        more = {"removed": removed or None, "pools": state.shown_pools or None}
        return self.piece(piece, missing, inventory_seq=state.inventory_seq, **more)


async def follow(log: Log, changes: Changes, query: Query) -> AsyncGenerator[bulk.Response, None]:
    missed = changes.since(query.since)
    out = Responder(query, log.epoch, missed.after if missed else None)
    sent, held, inventory_seq = ResourceSet(), EMPTY, -1
    if missed:
        known, news = log.state.resources, missed.inventory
        sent, held = known.select(known.ranks - news), known.ranks | news
    while not out.is_over:
        state = log.state
        if state.inventory_seq == inventory_seq or not (query.eager or state.complete):
            await log.changed()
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
