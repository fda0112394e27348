"""The eventlog's one writer. It owns the published state, and the order of all changes.

The commands that are waiting go into one draft, which is stored first and published second. What
rank 0 observes is published first, with numbers from a block reserved on disk, so that schedulers
hear of a dead rank even while the disk is full or hangs.

Observations wait a moment for a draft that is being written, and then overtake it. That draft is
void: the next commit deletes its events, and its commands are decided again.
"""

import asyncio
import contextlib
import copy
import errno
import logging
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from fluxres.broker.changed import Changed
from fluxres.model.errors import describe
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
_PATIENCE_S = 0.5  # Doubled after each void draft, so that commands finish on a slow disk too.
_log = logging.getLogger("resource")

Command = Callable[[Draft], Json]
Observer = Callable[[Draft], None]
_Waiting = tuple[Command, asyncio.Future[Json]]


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
        self._commands: deque[_Waiting] = deque()
        self._steps: deque[Step] = deque(maxlen=KEPT_STEPS)
        self._tail = list(first.records)  # Every record after `_tail_after`.
        self._tail_after = self._stored = self._reserved = first.records[0].seq - 1
        self.checkpointed, self.on_checkpoint = -_EVENTS_PER_CHECKPOINT, Changed()
        self._work = asyncio.Event()
        self._written = asyncio.Event()  # Set when a slow write ends, or there is more to observe.
        self._should_look, self._closing, self.failing = True, False, False
        self._deciding: list[_Waiting] = []  # The commands of the commit that is under way.
        self._last_number = self.state.seq  # It may be that of a draft that is not published.
        self._patience_s, self._has_void = _PATIENCE_S, False
        self._death: OSError | None = None

    async def begin(self) -> None:
        """Store the first events, with a checkpoint: what follows is replayed under its ranks."""
        await self._write(Draft(self.state, time.time()))
        self._stored = self.state.seq

    def submit(self, command: Command) -> "asyncio.Future[Json]":
        """The command's result, once its events are on disk. It runs even if the caller leaves."""
        if self._death:
            raise OSError(self._death.errno, self._death.strerror)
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
        self._written.set()

    def finish(self) -> None:
        """Have `run` return, once all that was submitted has been answered."""
        self._closing = True
        self._work.set()

    async def run(self) -> None:
        """However this ends, no request is left waiting."""
        cause = "it was closed"
        try:
            await self._run()
        except Exception as error:
            cause, self.failing = repr(error), True
            raise
        finally:
            text = (
                f"the eventlog's writer has stopped ({cause}): run 'fluxres module reload resource'"
            )
            self._death = OSError(errno.EIO, text)
            for _, future in (*self._deciding, *self._commands):
                _answer(future, self._death)

    async def _run(self) -> None:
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
        with contextlib.suppress(OSError):
            seq = last.log("stop")
            await self._write(last, reserved=seq)  # Gives back the unused numbers.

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

    @property
    def _has_numbers(self) -> bool:
        return self.state.seq < self._reserved - RESERVED_BLOCK // 10

    def _observe(self) -> None:
        """It skips the numbers of an unpublished draft, which a crash may leave on the disk."""
        if not self._has_numbers:
            return
        self._should_look, before = False, self.state
        start = before._replace(seq=self._last_number) if self._last_number > before.seq else before
        self._look()(draft := Draft(start, time.time()))
        if start is not before and not draft.records:
            draft.state = before if draft.state == start else draft.state._replace(seq=before.seq)
        self._publish(draft)

    async def _commit(self) -> None:
        count = min(len(self._commands), _COMMANDS_PER_COMMIT)
        self._deciding = [self._commands.popleft() for _ in range(count)]
        base = self.state
        draft, outcomes = self._decide()
        if draft.state.seq > self._stored or draft.needs_checkpoint or self._has_void:
            self._last_number = max(self._last_number, draft.state.seq)
            try:
                await self._observe_during(asyncio.create_task(self._write(draft)))
            except OSError as error:
                if not self.failing:
                    _log.warning("%s", describe(error))
                self.failing = True
                if draft.records:
                    failure = OSError(error.errno, f"nothing was changed: {describe(error)}")
                    outcomes = [failure] * count
            else:
                if self.state is base or self.state == base:
                    self._stored, self._patience_s = draft.state.seq, _PATIENCE_S
                    self._last_number = draft.state.seq
                    self._publish(draft)
                elif draft.state is base:
                    self._stored = base.seq
                else:
                    self._stored, self._has_void = base.seq, True
                    self._patience_s *= 2
                    self._commands.extendleft(reversed(self._deciding))
                    return
                if self.state.seq > self._stored:
                    self._work.set()
        for (_, future), outcome in zip(self._deciding, outcomes, strict=True):
            _answer(future, outcome)

    def _decide(self) -> tuple[Draft, list[Json | Exception]]:
        """A command that raises leaves nothing in the draft."""
        draft, outcomes = Draft(self.state, time.time()), list[Json | Exception]()
        for command, _ in self._deciding:
            before, count = copy.copy(draft), len(draft.records)
            try:
                outcomes.append(command(draft))
            except Exception as error:
                outcomes.append(error)
                draft = before
                del draft.records[count:]
        return draft, outcomes

    async def _observe_during(self, write: "asyncio.Task[None]") -> None:
        try:
            await asyncio.wait([write], timeout=self._patience_s)
            write.add_done_callback(lambda _: self._written.set())
            while not write.done():
                self._written.clear()
                if self._should_look and not self._closing:
                    self._observe()
                await self._written.wait()
            write.result()
        finally:
            write.cancel()

    async def _write(self, draft: Draft, reserved: int | None = None) -> None:
        state, checkpoint = draft.state, None
        is_due = state.seq - self.checkpointed >= _EVENTS_PER_CHECKPOINT
        if draft.needs_checkpoint or is_due or self._has_void:
            checkpoint = Checkpoint(state.seq, state.pack())
        if reserved is None and self._reserved - state.seq < RESERVED_BLOCK // 2:
            reserved = state.seq + RESERVED_BLOCK
        void_after = self._stored if self._has_void else None
        records = [record for record in self._unstored() if record.seq <= state.seq]
        await self._store.append(
            records + draft.records, checkpoint, reserved, void_after=void_after
        )
        if self.failing:
            _log.warning("%s can be written again", self._store.path)
        self.failing = self._has_void = False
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

    async def has(self, seq: int) -> bool:
        """False if a reader got this event, and a crash lost it before it was stored."""
        found = (await self.read(seq - 1))[:1]
        return any(record.seq == seq or record.event.name == "truncate" for record in found)

    async def read(self, after: int) -> list[Record]:
        """The next published records; none if the reader has them all."""
        if after < self._tail_after:
            if self._closing:  # The store closes next, and then the reader's stream is ended.
                await asyncio.Future()
            page = await self._store.read(after, _PAGE_BYTES)
            if page := [_public(record) for record in page if record.seq <= self._stored]:
                return page
        start = self._index_after(after)
        return self._tail[start : start + _PAGE_EVENTS]


def _answer(future: "asyncio.Future[Json]", outcome: Json | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def _public(record: Record) -> Record:
    """Of the state that a `truncate` event keeps, readers get the R."""
    if record.event.name == "truncate" and record.attachment:
        return record._replace(attachment=record.attachment["R"])
    return record
