"""A lone message leaves at once, and those of a burst leave together."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_GAP_S = 0.0001  # A message that follows another this soon is part of a burst.
_BATCH_BYTES = 2**14


class Batcher(Generic[T]):
    """Nothing waits for longer than the rest of the loop's turn."""

    def __init__(self, transmit: Callable[[list[T]], None]) -> None:
        self._transmit, self._loop = transmit, asyncio.get_running_loop()
        self._batch: list[T] = []
        self._batch_bytes, self._sent_at = 0, 0.0

    def add(self, item: T, size_bytes: int) -> None:
        self._batch.append(item)
        self._batch_bytes += size_bytes
        is_first = len(self._batch) == 1
        if self._batch_bytes >= _BATCH_BYTES or (
            is_first and self._loop.time() - self._sent_at > _GAP_S
        ):
            self.flush()
        elif is_first:
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        if batch := self._batch:
            self._batch, self._batch_bytes = [], 0
            self._transmit(batch)
            self._sent_at = self._loop.time()
