"""The one writer of the jobs' store. Whatever is waiting goes into one commit.

A submission is stored first, and exists only then. Every other event changes the table at once
and is written behind, again and again if the disk fails; `stored` tells when it got there.
"""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from fluxres.broker.changed import Changed
from fluxres.model.errors import describe
from fluxres.model.eventlog import Event
from fluxres.modules.jobs.table import Job, JobTable
from fluxres.store.database import Checkpoint, Record
from fluxres.store.store import Store
from fluxres.wire.message import Json

_MIN_EVENTS_PER_CHECKPOINT = 10_000
_RETRY_S = 1.0
_log = logging.getLogger("jobs")


class _Proposal(NamedTuple):
    context: Json
    document: Json
    copies: int
    first_id: asyncio.Future[int]


class JobLog:
    def __init__(self, path: str, on_submit: Callable[[list[Job]], None], changed: Changed) -> None:
        self.table, self.epoch, self._changed = JobTable(), "", changed
        self.failure = ""  # Why the store cannot be written, while that lasts.
        self._store, self._on_submit = Store(path), on_submit
        self._unstored: list[Record] = []
        self._proposals: list[_Proposal] = []
        self._seq = self._checkpointed = 0
        self._recorded = self._written = 0  # Counts of the events that are written behind.
        self._work, self._attempted = asyncio.Event(), Changed()
        self._closing = False

    async def open(self) -> None:
        stored = await self._store.open()
        try:
            if stored.checkpoint:
                self.table.unpack(stored.checkpoint.state)
                self._seq = self._checkpointed = stored.checkpoint.seq
            for record in stored.records:
                self.table.apply(record)
                self._seq = record.seq
        except (LookupError, TypeError, ValueError) as error:
            await self._store.close()
            text = f"{self._store.path} is damaged ({error!r}): restore it from a backup"
            raise OSError(errno.EIO, text) from None
        self.epoch = stored.epoch

    def submit(self, context: Json, document: Json, count: int) -> "asyncio.Future[int]":
        """The first of the new jobs' ids, once they are on disk."""
        proposal = _Proposal(context, document, count, asyncio.get_running_loop().create_future())
        self._proposals.append(proposal)
        self._work.set()
        return proposal.first_id

    def record(self, name: str, attachment: Json | None = None, **context: Any) -> None:
        record = Record(0, Event(time.time(), name, context), attachment)
        self.table.apply(record)
        self._unstored.append(record)
        self._recorded += 1
        self._changed.notify()
        self._work.set()

    async def stored(self, *, or_failed: bool = False) -> None:
        """Wait until all that was recorded is on disk, or with `or_failed`, the disk fails."""
        recorded = self._recorded
        while self._written < recorded and not (or_failed and self.failure):
            await self._attempted.wait()

    def finish(self) -> None:
        self._closing = True
        self._work.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_S if self.failure else None):
                    await self._work.wait()
            self._work.clear()
            closing = self._closing
            if self._unstored or self._proposals:
                await self._commit()
            if closing:
                await self._store.close()
                return

    async def _commit(self) -> None:
        table, behind, checkpoint = self.table, len(self._unstored), None
        proposals, self._proposals = self._proposals, []
        records, next_id = self._unstored.copy(), table.next_id
        for context, document, count, _ in proposals:
            records.append(
                Record(0, Event(time.time(), "submit", context | {"id": next_id}), document)
            )
            next_id += count
        records = [r._replace(seq=seq) for seq, r in enumerate(records, self._seq + 1)]
        due = max(_MIN_EVENTS_PER_CHECKPOINT, len(table.active) + len(table.ended))
        if self._seq + behind - self._checkpointed >= due:
            checkpoint = Checkpoint(self._seq + behind, table.pack())
        try:
            await self._store.append(records, checkpoint, prune=True)
        except OSError as error:
            if not self.failure:
                _log.warning("%s", describe(error))
            self.failure = describe(error)
            for proposal in proposals:
                if not proposal.first_id.done():
                    refusal = OSError(error.errno, f"nothing was submitted: {self.failure}")
                    proposal.first_id.set_exception(refusal)
        else:
            self.failure, self._seq = "", records[-1].seq
            self._checkpointed = checkpoint.seq if checkpoint else self._checkpointed
            self._written += behind
            del self._unstored[:behind]
            for proposal, record in zip(proposals, records[behind:], strict=True):
                self._admit(proposal, record)
        self._attempted.notify()

    def _admit(self, proposal: _Proposal, record: Record) -> None:
        first = self.table.next_id
        self.table.apply(record)
        self._changed.notify()
        self._on_submit([self.table.active[id_] for id_ in range(first, self.table.next_id)])
        if not proposal.first_id.done():
            proposal.first_id.set_result(first)
