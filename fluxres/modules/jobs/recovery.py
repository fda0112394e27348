"""Rebuilds the jobs' store from what could be read of it. No I/O."""

import time

from fluxres.model.errors import brief
from fluxres.model.eventlog import Event
from fluxres.modules.jobs.table import JobTable
from fluxres.store.database import Checkpoint, Record
from fluxres.store.salvage import Salvage, gaps

_FAULTS = (LookupError, TypeError, ValueError, AttributeError)


def rebuild(found: Salvage) -> Salvage:
    """After any loss a queued job may have run already, so it fails and is not run again."""
    problems, table, covered = list(found.problems), JobTable(), 0
    try:
        if found.checkpoint:
            table.unpack(found.checkpoint.state)
            covered = found.checkpoint.seq
    except _FAULTS as error:
        problems.append(f"the checkpoint: {brief(repr(error))}")
        table = JobTable()
    records = [record for record in found.records if record.seq > covered]
    problems += [f"events {first} to {r.seq - 1} are lost" for first, r in gaps(records, covered)]
    for record in records:
        try:
            table.apply(record)
        except _FAULTS as error:
            problems.append(f"event {record.seq}: {brief(repr(error))}")
        if type(id_ := record.event.context.get("id")) is int:
            table.next_id = max(table.next_id, id_ + 1)
    reason = "the store was damaged, and the job may have run already"
    for job in table.queued() if problems else ():
        context = {"id": job.id, "state": "failed", "reason": reason, "status": 1}
        table.apply(Record(0, Event(time.time(), "finish", context)))
    last = records[-1].seq if records else covered
    return Salvage(Checkpoint(last, table.pack()), [], found.reserved, problems)
