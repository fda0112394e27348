"""The one writer of the jobs' store. Whatever is waiting goes into one commit.

A submission is stored first, and exists only then. Every other event changes the table at once
and is written behind, again and again if the disk fails; `stored` tells when it got there.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from fluxres.broker.changed import Changed
from fluxres.model.eventlog import Event
from fluxres.modules.jobs.table import Job, JobTable
from fluxres.store.database import Record
from fluxres.store.writebehind import WriteBehind
from fluxres.wire.message import Json

_MIN_EVENTS_PER_CHECKPOINT = 10_000


class _Proposal(NamedTuple):
    context: Json
    document: Json
    copies: int
    first_id: asyncio.Future[int]


class JobLog(WriteBehind):
    def __init__(self, path: str, on_submit: Callable[[list[Job]], None], changed: Changed) -> None:
        self.table, self._on_submit, self._changed = JobTable(), on_submit, changed
        super().__init__(path, self.table, _MIN_EVENTS_PER_CHECKPOINT, logging.getLogger("jobs"))
        self._proposals: list[_Proposal] = []
        self._closing = False

    def submit(self, context: Json, document: Json, count: int) -> "asyncio.Future[int]":
        """The first of the new jobs' ids, once they are on disk."""
        self.check_alive()
        proposal = _Proposal(context, document, count, asyncio.get_running_loop().create_future())
        self._proposals.append(proposal)
        self.wake()
        return proposal.first_id

    def record(self, name: str, attachment: Json | None = None, **context: Any) -> None:
        super().record(name, attachment, **context)
        self._changed.notify()

    def finish(self) -> None:
        self._closing = True
        self.wake()

    async def run(self) -> None:
        closing = False
        try:
            with self.writing():
                while not closing:
                    await self.due()
                    closing = self._closing
                    await self._commit_proposals()
        finally:
            for proposal in self._proposals:
                if self.death and not proposal.first_id.done():
                    proposal.first_id.set_exception(self.death)
        await self.close()

    async def _commit_proposals(self) -> None:
        proposals = list(self._proposals)
        records, next_id = [], self.table.next_id
        for context, document, count, _ in proposals:
            event = Event(time.time(), "submit", context | {"id": next_id})
            records.append(Record(0, event, document))
            next_id += count
        error = await self.commit(records)
        for proposal, record in zip(proposals, records, strict=True):
            if error is None:
                self._admit(proposal, record)
            elif not proposal.first_id.done():
                refusal = OSError(error.errno, f"nothing was submitted: {self.failure}")
                proposal.first_id.set_exception(refusal)
        del self._proposals[: len(proposals)]

    def _admit(self, proposal: _Proposal, record: Record) -> None:
        first = self.table.next_id
        self.table.apply(record)
        self._changed.notify()
        self._on_submit([self.table.active[id_] for id_ in range(first, self.table.next_id)])
        if not proposal.first_id.done():
            proposal.first_id.set_result(first)
