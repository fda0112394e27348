"""A state that events change at once, and a store that they are written to behind it."""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from fluxres.model.errors import describe
from fluxres.model.eventlog import Event
from fluxres.store.database import DAMAGED, Checkpoint, Record
from fluxres.store.store import Store

_RETRY_S = 1.0


class State(Protocol):
    @property
    def size(self) -> int:
        """The number of entries. Checkpoints are at least that many events apart."""

    def apply(self, record: Record) -> None: ...

    def pack(self) -> dict[str, Any]: ...

    def unpack(self, checkpoint: dict[str, Any], /) -> None: ...


class WriteBehind:
    """Its owner calls `commit` after each `due`. Without `open`, the first makes the store."""

    def __init__(self, path: str, state: State, min_events: int, log: logging.Logger) -> None:
        """`min_events` is the least between two checkpoints."""
        self.path, self.epoch, self.written = path, "", 0  # The last event that is on disk.
        self.failure = ""  # Why the store cannot be written, while that lasts.
        self.death: OSError | None = None  # Set for good if the owner's writing task has died.
        self._state, self._min_events, self._log = state, min_events, log
        self._store, self._is_open = Store(path), False
        self._unstored: list[Record] = []
        self._checkpointed = self._caught_up = 0  # The second counts `record`s that are on disk.
        self._work, self._attempted = asyncio.Event(), asyncio.Event()
        self._one_at_a_time = asyncio.Lock()

    async def open(self) -> None:
        stored = await self._store.open()
        try:
            if stored.checkpoint:
                self._state.unpack(stored.checkpoint.state)
                self.written = self._checkpointed = stored.checkpoint.seq
            for record in stored.records:
                self._state.apply(record)
                self.written = record.seq
        except (LookupError, TypeError, ValueError) as error:
            await self._store.close()
            raise OSError(errno.EIO, f"cannot read {self.path}: {error!r}. {DAMAGED}") from None
        self.epoch, self._is_open = stored.epoch, True

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Goes around the owner's loop. If that dies, all who wait for the disk are told."""
        try:
            yield
        except Exception as error:
            self.failure = (
                f"the writer of {self.path} has stopped ({error!r}): "
                f"run 'fluxres module reload {self._log.name}'"
            )
            self.death = OSError(errno.EIO, self.failure)
            self._attempted.set()
            raise

    def check_alive(self) -> None:
        if self.death:
            raise OSError(self.death.errno, self.death.strerror)

    def record(self, name: str, attachment: dict[str, Any] | None = None, **context: Any) -> None:
        """The state sees the event's final number, unless a commit with `ahead` is under way."""
        seq = self.written + len(self._unstored) + 1
        record = Record(seq, Event(time.time(), name, context), attachment)
        self._state.apply(record)
        self._unstored.append(record)
        self.wake()

    async def stored(self, *, or_failed: bool = False) -> None:
        """Wait until all that was recorded is on disk, or with `or_failed`, the disk fails."""
        recorded = self._caught_up + len(self._unstored)
        while self._caught_up < recorded and not (or_failed and self.failure):
            self.check_alive()
            await self._attempted.wait()

    def wake(self) -> None:
        self._work.set()

    async def due(self) -> None:
        """Wait for a `record` or a `wake`, or until a disk that failed is worth another try."""
        try:
            async with asyncio.timeout(_RETRY_S if self.failure else None):
                await self._work.wait()
        except TimeoutError:
            return
        self._work.clear()

    async def commit(self, ahead: Sequence[Record] = ()) -> OSError | None:
        """If it fails, what was recorded is kept for the next one.

        `ahead` are events that count only once they are on disk: the caller applies them then.
        """
        async with self._one_at_a_time:
            if not (self._unstored or ahead):
                return None
            try:
                await self._write(ahead)
            except OSError as error:
                if not self.failure:
                    self._log.warning("%s", describe(error))
                self.failure = describe(error)
                return error
            finally:
                self._attempted.set()
                self._attempted.clear()
            return None

    async def _write(self, ahead: Sequence[Record]) -> None:
        behind, checkpoint = len(self._unstored), None
        numbered = enumerate([*self._unstored, *ahead], self.written + 1)
        records = [record._replace(seq=seq) for seq, record in numbered]
        if self.written + behind - self._checkpointed >= max(self._min_events, self._state.size):
            checkpoint = Checkpoint(self.written + behind, self._state.pack())
        if not self._is_open:
            await self._store.open()
            self._is_open = True
        await self._store.append(records, checkpoint, prune=True)
        self.failure, self.written = "", records[-1].seq
        self._checkpointed = checkpoint.seq if checkpoint else self._checkpointed
        self._caught_up += behind
        del self._unstored[:behind]

    async def close(self) -> None:
        try:
            await self.commit()
        finally:
            if self._is_open:
                await self._store.close()
