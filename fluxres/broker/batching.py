"""A lone message leaves at once, and those of a burst leave together."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from fluxres.broker.router import Router

T = TypeVar("T")

_GAP_S = 0.0001  # A message that follows another this soon, to whomever, is part of a burst.
_BATCH_BYTES = 2**14


class Batcher(Generic[T]):
    """Nothing waits for longer than the rest of the loop's turn."""

    def __init__(self, router: Router, transmit: Callable[[list[T]], None]) -> None:
        self._router, self._transmit, self._loop = router, transmit, asyncio.get_running_loop()
        self._batch: list[T] = []
        self._batch_bytes = 0

    def add(self, item: T, size_bytes: int) -> None:
        self._batch.append(item)
        self._batch_bytes += size_bytes
        is_first = len(self._batch) == 1
        is_lone = is_first and self._loop.time() - self._router.sent_at > _GAP_S
        if is_lone or self._batch_bytes >= _BATCH_BYTES:
            self.flush()
        elif is_first:
            self._loop.call_soon(self.flush)
        self._router.sent_at = self._loop.time()

    def flush(self) -> None:
        if batch := self._batch:
            self._batch, self._batch_bytes = [], 0
            self._transmit(batch)
