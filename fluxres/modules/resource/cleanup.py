"""Keeps a rank that comes back pending until the tasks of jobs that ended meanwhile are dead."""

import asyncio
from collections.abc import Callable

from fluxres.broker.module import Context
from fluxres.broker.settling import until_settled
from fluxres.model.idset import EMPTY, IdSet


class Cleanup:
    def __init__(self, context: Context, unclean: IdSet, on_change: Callable[[], None]) -> None:
        self.unclean = unclean
        self._context, self._on_change = context, on_change
        self._asking: dict[int, asyncio.Task[None]] = {}

    def on_members(self, lively: IdSet, left: IdSet) -> None:
        self.unclean |= left
        for rank in left & IdSet(self._asking) if self._asking else EMPTY:
            self._asking.pop(rank).cancel()
        for rank in (self.unclean & lively) - IdSet(self._asking):
            self._asking[rank] = self._context.spawn(self._ask(rank))

    async def _ask(self, rank: int) -> None:
        await until_settled(self._context.client, rank, needs_exec=False)
        del self._asking[rank]
        self.unclean -= IdSet([rank])
        self._on_change()
