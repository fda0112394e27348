"""The eventlog's one writer. It owns the published state, and the order of all changes.

The commands that are waiting go into one draft, which is stored first and published second. What
rank 0 observes is published first, with numbers from a block reserved on disk, so that schedulers
hear of a dead rank even while the disk is full.
"""

import asyncio
import contextlib
import errno
import logging
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from fluxres.broker.changed import Changed
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import IdSet
from fluxres.modules.resource.values.state import Draft, differing
from fluxres.store.database import Checkpoint, Record
from fluxres.store.store import Store
from fluxres.wire.message import Json

MAX_WAITING_COMMANDS = 100_000
MAX_UNSTORED_EVENTS = 10_000
KEPT_STEPS = 4096
RESERVED_BLOCK = 1_000_000

_COMMANDS_PER_COMMIT = 128
_EVENTS_PER_CHECKPOINT = 1000
_EVENTS_IN_MEMORY = 64
_PAGE_BYTES, _PAGE_EVENTS = 48 * 2**10, 128
_RETRY_S = 1.0
_log = logging.getLogger("resource")

Command = Callable[[Draft], Json]
Observer = Callable[[Draft], None]


class Step(NamedTuple):
    """What one published draft changed. Streams that resume catch up by these."""

    after: int
    seq: int
    availability: IdSet
    inventory: IdSet


class Reslog:
    def __init__(
        self, store: Store, epoch: str, first: Draft, look: Callable[[], Observer]
    ) -> None:
        self.epoch, self.state, self.changed = epoch, first.state, Changed()
        self._store, self._look = store, look
        self._commands: deque[tuple[Command, asyncio.Future[Json]]] = deque()
        self._steps: deque[Step] = deque(maxlen=KEPT_STEPS)
        self._tail = list(first.records)  # Every record after `_tail_after`.
        self._tail_after = self._stored = self._reserved = first.records[0].seq - 1
        self.checkpointed, self.on_checkpoint = -_EVENTS_PER_CHECKPOINT, Changed()
        self._work = asyncio.Event()
        self._should_look, self._closing, self.failing = True, False, False

    async def begin(self) -> None:
        """Store the first events, with a checkpoint: what follows is replayed under its ranks."""
        await self._write(Draft(self.state, time.time()))

    def submit(self, command: Command) -> "asyncio.Future[Json]":
        """The command's result, once its events are on disk. It runs even if the caller leaves."""
        if len(self._commands) >= MAX_WAITING_COMMANDS:
            raise OSError(
                errno.EAGAIN, f"{MAX_WAITING_COMMANDS} requests await the disk: try later"
            )
        self._commands.append((command, future := asyncio.get_running_loop().create_future()))
        self._work.set()
        return future

    def look_again(self) -> None:
        self._should_look = True
        self._work.set()

    def finish(self) -> None:
        """Have `run` return, once all that was submitted has been answered."""
        self._closing = True
        self._work.set()

    async def run(self) -> None:
        while self._commands or not self._closing:
            self._work.clear()
            if self._should_look and not self._closing:
                self._observe()
            await self._commit()
            if not self._commands and not self._closing:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_S if self.failing else None):
                        await self._work.wait()
        last = Draft(self.state, time.time())
        with contextlib.suppress(OSError):  # Give back the unused numbers.
            seq = last.log("stop")
            await self._store.append(self._unstored() + last.records, reserved=seq)

    async def truncate(self, record: Record) -> None:
        """Drop the events up to `record`, which takes their place."""

        def cover(draft: Draft) -> Json:
            draft.needs_checkpoint |= record.seq > self.checkpointed
            return {}

        await self.submit(cover)
        if record.seq > self.checkpointed:
            raise OSError(errno.EIO, f"cannot write a checkpoint to {self._store.path}")
        await self._store.replace_through(record)
        del self._tail[: self._index_after(record.seq)]
        self._tail_after = max(self._tail_after, record.seq)

    def _observe(self) -> None:
        if self.state.seq < self._reserved - RESERVED_BLOCK // 10:
            self._should_look, draft = False, Draft(self.state, time.time())
            self._look()(draft)
            self._publish(draft)

    async def _commit(self) -> None:
        draft = Draft(self.state, time.time())
        outcomes: list[tuple[asyncio.Future[Json], Json | Exception]] = []
        while self._commands and len(outcomes) < _COMMANDS_PER_COMMIT:
            command, future = self._commands.popleft()
            try:
                outcomes.append((future, command(draft)))
            except (OSError, InputError) as refusal:
                outcomes.append((future, refusal))
        if draft.state.seq > self._stored or draft.needs_checkpoint:
            try:
                await self._write(draft)
            except OSError as error:
                if not self.failing:
                    _log.warning("%s", describe(error))
                self.failing = True
                if draft.records:
                    failure = OSError(error.errno, f"nothing was changed: {describe(error)}")
                    outcomes = [(future, failure) for future, _ in outcomes]
            else:
                self._publish(draft)
        for future, outcome in outcomes:
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    async def _write(self, draft: Draft) -> None:
        state, checkpoint, reserved = draft.state, None, None
        if draft.needs_checkpoint or state.seq - self.checkpointed >= _EVENTS_PER_CHECKPOINT:
            checkpoint = Checkpoint(state.seq, state.pack())
        if self._reserved - state.seq < RESERVED_BLOCK // 2:
            reserved = state.seq + RESERVED_BLOCK
        await self._store.append(self._unstored() + draft.records, checkpoint, reserved)
        if self.failing:
            _log.warning("%s can be written again", self._store.path)
        self._stored, self.failing = state.seq, False
        self._reserved = reserved or self._reserved
        if checkpoint:
            self.checkpointed = state.seq
            self.on_checkpoint.notify()

    def _unstored(self) -> list[Record]:
        return self._tail[self._index_after(self._stored) :]

    def _index_after(self, seq: int) -> int:
        return bisect_right(self._tail, seq, key=lambda record: record.seq)

    def _publish(self, draft: Draft) -> None:
        before, self.state = self.state, draft.state
        if draft.records:
            changed = differing(before.why, self.state.why) | (self.state.ranks - before.ranks)
            self._steps.append(Step(before.seq, self.state.seq, changed, draft.described))
            self._tail += draft.records
            keep = min(len(self._tail) - self._index_after(self._stored), MAX_UNSTORED_EVENTS)
            if (excess := len(self._tail) - max(keep, _EVENTS_IN_MEMORY)) > 0:
                self._tail_after = self._tail[excess - 1].seq
                del self._tail[:excess]
        self.changed.notify()

    def steps_after(self, seq: int) -> list[Step] | None:
        """None if the steps since `seq` are no longer all kept."""
        oldest = self._steps[0].after if self._steps else self.state.seq
        if not oldest <= seq <= self.state.seq:
            return None
        return [step for step in self._steps if step.seq > seq]

    async def read(self, after: int) -> list[Record]:
        """The next published records; none if the reader has them all."""
        if after < self._tail_after:
            if self._closing:  # The store closes next, and then the reader's stream is ended.
                await asyncio.Future()
            page = await self._store.read(after, _PAGE_BYTES)
            if page := [_public(record) for record in page if record.seq <= self.state.seq]:
                return page
        start = self._index_after(after)
        return self._tail[start : start + _PAGE_EVENTS]


def _public(record: Record) -> Record:
    """Of the state that a `truncate` event keeps, readers get the R."""
    if record.event.name == "truncate" and record.attachment:
        return record._replace(attachment=record.attachment["R"])
    return record
