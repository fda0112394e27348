"""A durable log of events, and the state that follows from them. It is the only writer of both.

An event enters the log in one of two ways.

- A *command* decides it (`submit`). The commands that wait run against one draft, which is stored
  first and published second. If the disk fails, nothing has changed.
- It is a *fact* (`post`, `observe`). It changes the state at once, and is written behind, again
  and again if the disk fails.

Readers of a mutable state's log see an event once it is on disk. Readers of an immutable state's
log see facts at once, so that schedulers hear of a dead node even while the disk hangs. The numbers
of those facts come from a block that is reserved on disk, so that no crash gives them out again.
"""

import asyncio
import contextlib
import errno
import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from fluxres.model.errors import describe
from fluxres.store import checkpoint
from fluxres.store.definition import Definition
from fluxres.store.disk import Disk
from fluxres.store.draft import Draft as Draft
from fluxres.store.draft import prepare
from fluxres.store.events import Blob, Codec, Event, Json, Record, S
from fluxres.store.reader import Reader
from fluxres.store.rows import FORMAT_VERSION, first_number_after_restore, reporting_damage
from fluxres.store.tables import Batch, Stored

T = TypeVar("T")

MAX_WAITING_COMMANDS = 100_000
RESERVED_BLOCK = 1_000_000

_COMMANDS_PER_COMMIT, _DECIDED_PER_COMMIT, _FACTS_PER_COMMIT = 128, 2000, 5000
_SUBJECTS_PER_DROP = 500
_RETRY_S = 1.0
_LINGER_S = 0.005
_PATIENCE_S = 0.5  # For how long an observer waits for a commit, before it overtakes that.


class _Request(NamedTuple):
    command: Callable[[Draft[Any]], Any]
    answer: asyncio.Future[Any]


class EventLog(Generic[S]):
    """Its owner calls `open`, spawns `run`, and calls `close`."""

    def __init__(
        self,
        definition: Definition[S],
        disk: Disk,
        clock: Callable[[], float],
        logger: logging.Logger,
    ) -> None:
        self.state, self.path = definition.empty(), disk.path
        self.epoch, self.is_restored = "", False
        self.checkpoint_seq = 0
        self.failure = ""  # Why the disk cannot be written, while that lasts.
        self.on_stored: list[Callable[[list[Record]], None]] = []  # After each try to commit.
        self.on_published: list[Callable[[S, list[Record]], None]] = []  # With the state before.

        self._codec = Codec(definition.events)
        self._reader = reader = Reader(disk, self._codec)
        self.changed, self.follow, self.has = reader.changed, reader.follow, reader.has
        self.read, self.read_subject = reader.read, reader.read_subject
        self.read_blob, self.query = reader.read_blob, reader.query

        self._definition, self._disk, self._clock, self._logger = definition, disk, clock, logger
        self._checkpointer = checkpoint.Checkpointer(definition)
        self._requests: deque[_Request] = deque()
        self._committing: list[_Request] = []
        self._observers: dict[Callable[[Draft[S]], None], None] = {}  # An ordered set.
        self._unstored: list[Record] = []  # Facts.
        self._lingering: asyncio.TimerHandle | None = None
        self._last_number = self._reserved = self._events_since_checkpoint = 0
        self._needs_checkpoint = self._has_void_events = False
        self._is_deciding = self._has_begun = self._is_closing = False
        self._patience_s = _PATIENCE_S
        self._ending = ""  # Why the writer has stopped.
        self._work, self._attempted = asyncio.Event(), asyncio.Event()

    @property
    def seq(self) -> int:
        """The last event that readers can get."""
        return self._reader.seq

    @property
    def stored_seq(self) -> int:
        return self._reader.stored_seq

    # Opening and closing.

    async def open(self) -> None:
        """Rebuild the state from the checkpoint and the events after it."""
        try:
            with reporting_damage(self.path):
                await self._open(await self._disk.load())
        except BaseException:
            self._is_closing = True
            await self._disk.close()
            raise

    async def _open(self, stored: Stored) -> None:
        definition = self._definition
        if 0 < stored.version < FORMAT_VERSION and definition.upgrade:
            draft = checkpoint.upgrade(definition, stored, self._clock())
            await self._disk.commit(
                checkpoint.whole_batch(definition, draft.state, draft.seq, draft.records, ())
            )
            stored = await self._disk.load()
        if definition.is_immutable and stored.last_seq > stored.meta.reserved:
            raise ValueError(f"event {stored.last_seq} has a number that was never given out")
        self.state = checkpoint.unpack(definition, stored)
        for record in map(self._codec.decode, stored.events):
            self.state = checkpoint.replay(definition, self.state, record)
            self._checkpointer.note(self.state, record.subject)
        self.epoch, self.is_restored = stored.meta.epoch, stored.is_restored
        self._reader.begin(stored.last_seq, has_file=bool(stored.version))
        self.checkpoint_seq = stored.checkpoint[0] if stored.checkpoint else 0
        floor = first_number_after_restore(self._clock()) if stored.is_restored else 0
        self._last_number = max(stored.last_seq, stored.meta.reserved, floor)
        self._events_since_checkpoint = len(stored.events)
        self._needs_checkpoint = stored.is_restored or not stored.checkpoint
        if (
            stored.version
            and (derived := definition.derived)
            and not stored.has_derived(derived.schema)
        ):
            await self._derive_again(derived.schema)

    async def _derive_again(self, schema: str) -> None:
        batch, state = Batch(derived_schema=schema, is_routine=False), self._definition.empty()
        after = 0
        while records := await self.read(after):
            for record in records:
                state = checkpoint.replay(self._definition, state, record)
            batch.derived += [record.derived for record in records if record.derived]
            after = records[-1].seq
        await self._disk.commit(batch)

    async def close(self) -> None:
        """Answer the commands that wait, and write the facts."""
        if self._is_closing:
            return
        self._is_closing = True
        self._work.set()
        try:
            await self.run()  # It returns at once if the owner has spawned it.
            while not self._ending:
                await self._attempted.wait()
            if self._unstored:
                self._logger.error("%d events are lost: %s", len(self._unstored), self.failure)
        finally:
            await self._disk.close()

    # Writing.

    def draft(self) -> Draft[S]:
        """A draft that is only thrown away makes a dry run."""
        return Draft(self._definition, self.state, self._last_number, self._clock())

    def submit(self, command: Callable[[Draft[S]], T]) -> asyncio.Future[T]:
        """The command's result, once its events are on disk. It runs even if the caller leaves.

        It may run more than once, so it must change nothing but the draft.
        """
        self._wake()
        if len(self._requests) >= MAX_WAITING_COMMANDS:
            text = f"{MAX_WAITING_COMMANDS} requests await the disk: try later"
            raise OSError(errno.EAGAIN, text)
        self._requests.append(_Request(command, asyncio.get_running_loop().create_future()))
        return self._requests[-1].answer

    def post(
        self,
        event: Event,
        subject: int | None = None,
        attachment: Json | None = None,
        blobs: Sequence[Blob] = (),
        timestamp: float | None = None,
    ) -> Record:
        """Apply a fact to a mutable state now. `timestamp` is for one that happened earlier."""
        assert not (self._definition.is_immutable or self._is_deciding), "post it to a draft"
        self._check_writer()
        if type(event) not in self._definition.may_linger:
            self._work.set()
        elif self._lingering is None:
            self._lingering = asyncio.get_running_loop().call_later(_LINGER_S, self._work.set)
        when = timestamp or self._clock()
        record = Record.of(self._last_number + 1, when, event, subject, attachment)
        prepare(self._definition, self.state, record, blobs)
        self._apply(record)
        self._last_number = record.seq
        self._unstored.append(record)
        return record

    def observe(self, observer: Callable[[Draft[S]], None]) -> None:
        """Have the observer post facts about an immutable state, soon. It may post none."""
        assert self._definition.is_immutable, "use `post`"
        self._observers[observer] = None
        self._work.set()

    async def stored(self, *, or_failed: bool = False) -> None:
        """Wait until all facts so far are on disk, or with `or_failed`, until the disk fails."""
        last = self._unstored[-1].seq if self._unstored else 0
        while self.stored_seq < last and not (or_failed and self.failure):
            self._check_writer()
            if self._lingering:
                self._work.set()
            await self._attempted.wait()

    async def truncate(self, seq: int, replacement: Record | None = None) -> None:
        """Drop the events up to `seq`. A replacement has that number, and stands in for them."""

        def drop(draft: Draft[S]) -> None:
            draft.drop_through = max(draft.drop_through, seq)
            draft.replacements += [replacement] if replacement else []

        assert seq <= self.seq
        await self.submit(drop)
        self._reader.forget_through(seq)

    async def drop_subjects(self, subjects: Sequence[int]) -> None:
        """Drop all events of these subjects, their derived rows, and blobs that only they use."""

        def drop(start: int, draft: Draft[S]) -> None:
            draft.drop_subjects += subjects[start : start + _SUBJECTS_PER_DROP]

        await self.stored()
        for start in range(0, len(subjects), _SUBJECTS_PER_DROP):
            await self.submit(partial(drop, start))

    def _wake(self) -> None:
        self._check_writer()
        self._work.set()

    def _check_writer(self) -> None:
        if self._ending:  # ENOSYS says that a module is away, so callers that can wait try again.
            raise OSError(errno.ENOSYS, self._ending)

    # The writer.

    async def run(self) -> None:
        """However this ends, no request is left waiting."""
        if self._has_begun:
            return
        self._has_begun, ending, failure = True, f"{self.path} is closed", ""
        try:
            await self._write_until_closed()
        except Exception as error:
            self.failure = ending = failure = f"the writer of {self.path} has died: {error!r}"
            raise
        finally:
            self._ending = ending
            self._reader.close(failure)
            for request in self._committing:  # These may have reached the disk.
                _answer(request, OSError(errno.EIO, ending))
            for request in self._requests:
                _answer(request, OSError(errno.ENOSYS, ending))
            self._attempted.set()

    async def _write_until_closed(self) -> None:
        while True:
            self._work.clear()
            if self._lingering:
                self._lingering.cancel()
                self._lingering = None
            self._run_observers()
            await self._commit()
            may_rest = self._lingering and not self._is_closing
            is_behind = (self._unstored and not may_rest) or self._has_void_events
            if self._requests or ((is_behind or self._observers) and not self.failure):
                await asyncio.sleep(0)
            elif self._is_closing:
                break
            elif is_behind or self._observers:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_S):
                        await self._work.wait()
            else:
                await self._work.wait()
        if self._reserved and not self.failure:
            with contextlib.suppress(OSError):  # Give back the unused numbers.
                await self._disk.commit(Batch(reserved=self._last_number))

    @property
    def _has_reserved_numbers(self) -> bool:
        return self._reserved - self._last_number > RESERVED_BLOCK // 10

    def _run_observers(self) -> None:
        if self._is_closing:
            self._observers.clear()
        for observer in list(self._observers) if self._has_reserved_numbers else ():
            del self._observers[observer]
            observer(draft := self.draft())
            self._last_number = draft.seq
            self._needs_checkpoint |= draft.needs_checkpoint
            self._unstored += draft.records
            self._publish(draft.state, draft.records)

    async def _commit(self) -> None:
        """All writes pass through here."""
        facts, draft = self._unstored[:_FACTS_PER_COMMIT], self.draft()
        has_all_facts = len(facts) == len(self._unstored)
        # Commands wait until the facts have caught up, unless the disk fails: none may hang.
        outcomes = self._decide(draft) if has_all_facts else []
        needs_numbers = self._observers and not self._has_reserved_numbers
        if facts or not draft.is_empty or self._has_void_events or needs_numbers:
            batch = self._batch(facts, draft, may_checkpoint=has_all_facts)
            self._last_number = draft.seq  # Even a commit that fails may have reached the disk.
            stored: list[Record] = []
            if error := await self._write(batch):
                outcomes = outcomes if draft.is_empty else [error] * len(outcomes)
                while self._requests and not has_all_facts:
                    _answer(self._requests.popleft(), error)
            else:
                if self._was_overtaken(draft):
                    self._decide_again()
                    draft, outcomes = self.draft(), []
                stored = self._accept(facts, draft)
            for callback in self.on_stored:
                callback(stored)
            self._attempted.set()
            self._attempted.clear()
        for request, outcome in zip(self._committing, outcomes, strict=True):
            _answer(request, outcome)
        self._committing = []

    def _decide(self, draft: Draft[S]) -> list[Any]:
        self._is_deciding, outcomes = True, list[Any]()
        while (
            self._requests
            and len(outcomes) < _COMMANDS_PER_COMMIT
            and len(draft.records) < _DECIDED_PER_COMMIT
        ):
            self._committing.append(request := self._requests.popleft())
            outcomes.append(draft.attempt(request.command))
        self._is_deciding = False
        return outcomes

    def _batch(self, facts: list[Record], draft: Draft[S], *, may_checkpoint: bool) -> Batch:
        definition = self._definition
        batch = checkpoint.batch_of([*facts, *draft.records])
        batch.drop_through, batch.drop_subjects = draft.drop_through, draft.drop_subjects
        batch.replacements = [r.row for r in draft.replacements if r.seq == draft.drop_through]
        batch.void_after = self.stored_seq if self._has_void_events else None
        if not self._reader.has_file and definition.derived:
            batch.derived_schema = definition.derived.schema
        if definition.is_immutable and self._reserved - draft.seq < RESERVED_BLOCK // 2:
            batch.reserved = draft.seq + RESERVED_BLOCK
        is_due = (
            self._needs_checkpoint
            or draft.needs_checkpoint
            or draft.drop_through > self.checkpoint_seq  # No replay may need what is dropped.
            or draft.drop_subjects
            or self._events_since_checkpoint + len(batch.events) >= definition.events_per_checkpoint
        )
        if is_due and may_checkpoint:
            # A mutable state does not have the draft's events yet.
            covered = draft.seq if definition.is_immutable else self._last_number
            self._checkpointer.add_to(batch, draft.state, covered)
            self._needs_checkpoint = False
        elif not self._reader.has_file:  # A store always has a checkpoint.
            checkpoint.Checkpointer(definition).add_to(batch, definition.empty(), 0)
        return batch

    async def _write(self, batch: Batch) -> OSError | None:
        """Returns the error for the commands, if the disk fails."""
        try:
            if self._definition.is_immutable:
                await self._observing_meanwhile(asyncio.create_task(self._disk.commit(batch)))
            else:
                await self._disk.commit(batch)
        except OSError as error:
            if not self.failure:
                self._logger.warning("%s", describe(error))
            self.failure = describe(error)
            self._needs_checkpoint |= batch.checkpoint is not None
            self._checkpointer.take_back(batch)
            return OSError(error.errno, f"nothing was changed: {self.failure}")
        if self.failure:
            self._logger.warning("%s can be written again", self.path)
        self.failure, self._has_void_events, self._reader.has_file = "", False, True
        self._reserved = batch.reserved or self._reserved
        self._events_since_checkpoint += len(batch.events)
        if batch.checkpoint:
            self.checkpoint_seq = batch.checkpoint[0]
            self._events_since_checkpoint = sum(
                row[0] > self.checkpoint_seq for row in batch.events
            )
        return None

    async def _observing_meanwhile(self, commit: asyncio.Task[Any]) -> None:
        try:
            await asyncio.wait([commit], timeout=self._patience_s)
            if not commit.done():
                commit.add_done_callback(lambda _: self._work.set())
            while not commit.done():
                self._work.clear()
                try:
                    self._run_observers()
                except OSError as error:  # It must not pass for a failure of the disk.
                    raise RuntimeError(f"an observer failed: {error}") from error
                await self._work.wait()
            commit.result()
        finally:
            commit.cancel()

    def _was_overtaken(self, draft: Draft[S]) -> bool:
        """Whether observers changed the state on which the draft's commands were decided."""
        has_moved = self._last_number != draft.seq or self.state is not draft.base
        return self._definition.is_immutable and has_moved and not draft.is_empty

    def _decide_again(self) -> None:
        """The draft on the disk is void. The next commit deletes it, and runs its commands anew."""
        self._requests.extendleft(reversed(self._committing))
        self._committing = []
        self._has_void_events = self._needs_checkpoint = True
        self._patience_s *= 2  # So commands finish in the end, on a disk that is only slow.

    def _accept(self, facts: list[Record], draft: Draft[S]) -> list[Record]:
        """Publish what is on disk, and return it."""
        records = [*facts, *draft.records]
        del self._unstored[: len(facts)]
        self._reader.stored_seq = records[-1].seq if records else self.stored_seq
        if not self._definition.is_immutable:
            for record in draft.records:
                self._apply(record)
            self._publish(self.state, records)
        elif not draft.is_empty:
            self._patience_s = _PATIENCE_S
            self._publish(draft.state, draft.records)
        return records

    def _apply(self, record: Record) -> None:
        self._definition.apply(self.state, record)
        self._checkpointer.note(self.state, record.subject)

    def _publish(self, state: S, records: list[Record]) -> None:
        before, self.state = self.state, state
        if records or state is not before:
            self._reader.publish(records)
            for callback in self.on_published:
                callback(before, records)


def _answer(request: _Request, outcome: Any) -> None:
    if request.answer.done():
        return
    if isinstance(outcome, Exception):
        request.answer.set_exception(outcome)
    else:
        request.answer.set_result(outcome)
