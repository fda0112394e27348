"""Rebuilds the jobs' store from what could be read of it. No I/O."""

import time

from fluxres.model.eventlog import Event
from fluxres.modules.jobs.table import JobTable
from fluxres.store.database import Checkpoint, Record
from fluxres.store.salvage import Salvage, replay


def rebuild(found: Salvage) -> Salvage:
    """After any loss a queued job may have run already, so it fails and is not run again."""
    table, last, problems = replay(found, JobTable)
    ids = (record.event.context.get("id") for record in found.records)
    table.next_id = max([table.next_id, *(id_ + 1 for id_ in ids if type(id_) is int)])
    reason = "the store was damaged, and the job may have run already"
    for job in table.queued() if problems else ():
        context = {"id": job.id, "state": "failed", "reason": reason, "status": 1}
        table.apply(Record(0, Event(time.time(), "finish", context)))
    return Salvage(Checkpoint(last, table.pack()), [], found.reserved, problems)
