"""`resource.monitor`: a snapshot, and then the net change since each reader's last response."""

import asyncio
from collections.abc import AsyncGenerator

from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.state import State, Why, differing
from fluxres.wire.message import Json, json_payload

MAX_BATCH_S = 3600.0


class Monitors:
    """A reader costs one set for each cause, however far behind it falls."""

    def __init__(self, reslog: Reslog) -> None:
        self._reslog = reslog
        self._state, self._why = reslog.state, reslog.state.why
        self._responses: dict[int, bytes | None] = {}  # To `_state`, by the reader's last seq.

    async def follow(self, since: int | None, batch_s: float) -> AsyncGenerator[Json | bytes, None]:
        if batch_s > MAX_BATCH_S:
            raise InputError(f"batch is {batch_s:g} seconds: use {MAX_BATCH_S:g} or less")
        reslog, state = self._reslog, self._reslog.state
        steps = None if since is None else reslog.steps_after(since)
        ranks = (
            state.nodes.ranks if steps is None else IdSet.union_of(s.availability for s in steps)
        )
        seq, inventory_seq, why = state.seq, state.inventory_seq, state.why
        yield _describe(state, why, ranks) | {"snapshot": steps is None, "epoch": reslog.epoch}
        while True:
            while reslog.state.seq == seq:
                await reslog.changed.wait()
            if batch_s:
                await asyncio.sleep(batch_s)
            response = self._response_to(seq, inventory_seq, why)
            seq, inventory_seq, why = self._state.seq, self._state.inventory_seq, self._why
            if response:
                yield response

    def _response_to(self, seq: int, inventory_seq: int, why: Why) -> bytes | None:
        """Readers that are at the same place share one response."""
        state = self._reslog.state
        if state.seq != self._state.seq:
            self._state, self._why, self._responses = state, state.why, {}
        if seq not in self._responses:
            ranks = differing(why, self._why)
            news = ranks or inventory_seq != state.inventory_seq
            self._responses[seq] = json_payload(
                _describe(state, self._why, ranks) if news else None
            )
        return self._responses[seq]


def _describe(state: State, why: Why, ranks: IdSet) -> Json:
    causes = {cause: held & ranks for cause, held in why.items()}
    down = IdSet.union_of(causes.values())
    return {
        "seq": state.seq,
        "inventory_seq": state.inventory_seq,
        "up": str(ranks - down),
        "down": str(down),
        "why": {cause: str(held) for cause, held in causes.items() if held},
    }
