"""`resource.monitor`: a snapshot, and then the net change since each reader's last response."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.state import State, Why, differing
from fluxres.wire.message import Json, json_payload

MAX_BATCH_S = 3600.0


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

    def __init__(self, reslog: Reslog) -> None:
        self._reslog = reslog
        self._now = _Place.of(reslog.state)
        self._responses: dict[int, bytes | None] = {}  # To `_now`, by the reader's last seq.

    async def follow(self, since: int | None, batch_s: float) -> AsyncGenerator[Json | bytes, None]:
        if batch_s > MAX_BATCH_S:
            raise InputError(f"batch is {batch_s:g} seconds: use {MAX_BATCH_S:g} or less")
        reslog, state = self._reslog, self._reslog.state
        steps = None if since is None else reslog.steps_after(since)
        ranks = state.ranks if steps is None else IdSet.union_of(s.availability for s in steps)
        sent = _Place.of(state)
        if since is None or steps is None:
            plans = {key: value for key, value in state.plans().items() if value}
        else:
            plans = state.plans() if state.plans_seq > since else {}
        yield _describe(sent, ranks) | plans | {"snapshot": steps is None, "epoch": reslog.epoch}
        while True:
            while reslog.state.seq == sent.seq:
                await reslog.changed.wait()
            if batch_s:
                await asyncio.sleep(batch_s)
            response, sent = self._response_to(sent), self._now
            if response:
                yield response

    def _response_to(self, sent: _Place) -> bytes | None:
        """Readers that are at the same place share one response."""
        if self._reslog.state.seq != self._now.seq:
            self._now, self._responses = _Place.of(self._reslog.state), {}
        if sent.seq not in self._responses:
            now = self._now
            ranks = differing(sent.why, now.why) | (now.ranks - sent.ranks)
            plans = self._reslog.state.plans() if sent.plans_seq != now.plans_seq else {}
            news = ranks or plans or sent.inventory_seq != now.inventory_seq
            self._responses[sent.seq] = json_payload(
                _describe(now, ranks) | plans if news else None
            )
        return self._responses[sent.seq]


def _describe(place: _Place, ranks: IdSet) -> Json:
    causes = {cause: held & ranks for cause, held in place.why.items()}
    down = IdSet.union_of(causes.values())
    return {
        "seq": place.seq,
        "inventory_seq": place.inventory_seq,
        "up": str(ranks - down),
        "down": str(down),
        "why": {cause: str(held) for cause, held in causes.items() if held},
    }
