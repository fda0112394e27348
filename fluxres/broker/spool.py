"""A queue whose reader can come back, after a lost link, for what was on its way."""

from collections import deque
from collections.abc import AsyncGenerator
from typing import Generic, TypeVar

from fluxres.broker.changed import Changed
from fluxres.broker.router import STREAM_WINDOW_BYTES

T = TypeVar("T")

_ITEM_OVERHEAD_BYTES = 64
_KEPT_BYTES = 4 * STREAM_WINDOW_BYTES  # More than a stream can have in flight.


class Spool(Generic[T]):
    """The writer should wait while `is_full`. Items are numbered from 1."""

    def __init__(self) -> None:
        self.changed = Changed()
        self._items: deque[tuple[T, int]] = deque()
        self._dropped = self._sent = 0  # Counts of items.
        self._sent_bytes = self._unsent_bytes = 0
        self._closed = False

    @property
    def is_full(self) -> bool:
        return self._unsent_bytes >= STREAM_WINDOW_BYTES

    def put(self, item: T, size_bytes: int = 0) -> None:
        self._items.append((item, size_bytes + _ITEM_OVERHEAD_BYTES))
        self._unsent_bytes += size_bytes + _ITEM_OVERHEAD_BYTES
        self.changed.notify()

    def close(self) -> None:
        self._closed = True
        self.changed.notify()

    async def read(self, after: int | None) -> AsyncGenerator[tuple[int, T], None]:
        """The items after number `after`, or if that is None, those that were never read."""
        place = self._sent if after is None else min(after, self._sent)
        while True:
            place = max(place, self._dropped)
            if place < self._dropped + len(self._items):
                item, size_bytes = self._items[place - self._dropped]
                place += 1
                if place > self._sent:
                    self._mark_sent(size_bytes)
                yield place, item
            elif self._closed:
                return
            else:
                await self.changed.wait()

    def _mark_sent(self, size_bytes: int) -> None:
        self._sent += 1
        self._unsent_bytes -= size_bytes
        self._sent_bytes += size_bytes
        while self._sent_bytes - self._items[0][1] >= _KEPT_BYTES:  # However large the last is.
            self._sent_bytes -= self._items.popleft()[1]
            self._dropped += 1
        self.changed.notify()
