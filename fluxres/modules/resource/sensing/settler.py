"""Keeps a rank that comes back pending until the tasks of jobs that ended meanwhile are dead."""

import asyncio
import errno
from collections.abc import Callable

from fluxres.broker.module import Module
from fluxres.model.idset import EMPTY, IdSet

_RETRY_S = 0.2


class Settler:
    def __init__(self, module: Module, unsettled: IdSet, on_change: Callable[[], None]) -> None:
        self.unsettled = unsettled
        self._module, self._on_change = module, on_change
        self._asking: dict[int, asyncio.Task[None]] = {}

    def on_members(self, lively: IdSet, left: IdSet) -> None:
        self.unsettled |= left
        for rank in left & IdSet(self._asking) if self._asking else EMPTY:
            self._asking.pop(rank).cancel()
        for rank in (self.unsettled & lively) - IdSet(self._asking):
            self._asking[rank] = self._module.spawn(self._ask(rank))

    async def _ask(self, rank: int) -> None:
        while True:
            try:
                await self._module.caller.rpc("exec.settle", rank=rank)
                break
            except OSError as error:
                if error.errno == errno.ENOSYS:  # It has no exec module, and so no tasks.
                    break
            await asyncio.sleep(_RETRY_S)
        del self._asking[rank]
        self.unsettled -= IdSet([rank])
        self._on_change()
