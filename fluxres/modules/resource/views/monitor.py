"""`resource.monitor`: a snapshot, and then the net change since each reader's last response."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from fluxres.messages.resource import Availability, Monitor
from fluxres.model.idset import IdSet
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.state import State, Why
from fluxres.modules.resource.views.changes import Changes, differing
from fluxres.wire import typed


class _Place(NamedTuple):
    """As much of a state as a reader has been told."""

    seq: int
    inventory_seq: int
    ranks: IdSet
    why: Why
    plans_seq: int

    @classmethod
    def of(cls, state: State) -> "_Place":
        return cls(state.seq, state.inventory_seq, state.ranks, state.why, state.plans_seq)


class Monitors:
    """A reader costs one set for each cause, however far behind it falls."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._now = _Place.of(log.state)
        self._responses: dict[int, bytes | None] = {}  # To `_now`, by the reader's last seq.

    async def follow(self, request: Monitor, changes: Changes) -> AsyncGenerator[bytes, None]:
        log, state, missed = self._log, self._log.state, changes.since(request.since)
        sent = _Place.of(state)
        first = _describe(sent, missed.availability if missed else state.ranks)
        first.snapshot, first.epoch = missed is None, log.epoch
        if missed is None:
            first.maintenance, first.pools = state.shown_windows or None, state.shown_pools or None
        elif state.plans_seq > missed.after:
            first.maintenance, first.pools = state.shown_windows, state.shown_pools
        yield typed.encode(first)
        while True:
            while log.state.seq == sent.seq:
                await log.changed()
            if request.batch:
                await asyncio.sleep(request.batch)
            response, sent = self._response_to(sent), self._now
            if response:
                yield response

    def _response_to(self, sent: _Place) -> bytes | None:
        """Readers that are at the same place share one response."""
        if self._log.state.seq != self._now.seq:
            self._now, self._responses = _Place.of(self._log.state), {}
        if sent.seq not in self._responses:
            now = self._now
            ranks = differing(sent.why, now.why) | (now.ranks - sent.ranks)
            response = _describe(now, ranks)
            if has_new_plans := sent.plans_seq != now.plans_seq:
                state = self._log.state
                response.maintenance, response.pools = state.shown_windows, state.shown_pools
            is_news = ranks or has_new_plans or sent.inventory_seq != now.inventory_seq
            self._responses[sent.seq] = typed.encode(response) if is_news else None
        return self._responses[sent.seq]


def _describe(place: _Place, ranks: IdSet) -> Availability:
    why = {cause: part for cause, held in place.why.items() if (part := held & ranks)}
    down = IdSet.union_of(why.values())
    return Availability(place.seq, place.inventory_seq, ranks - down, down, why)
