"""`job-manager.watch`: the queue at a glance, for commands that show it live."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from fluxres.broker.changed import Changed
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.jobs.table import JobTable
from fluxres.wire.message import Json

MAX_ROWS = 1000
MAX_BATCH_S = 3600.0

_MIN_BATCH_S = 0.02  # An overview costs a pass over the active jobs.


async def follow(
    table: Callable[[], JobTable], changed: Changed, ranks: IdSet | None, rows: int, batch_s: float
) -> AsyncGenerator[Json, None]:
    if not 0 <= rows <= MAX_ROWS or batch_s > MAX_BATCH_S:
        raise InputError(f"use rows from 0 to {MAX_ROWS}, and a batch of up to {MAX_BATCH_S:g}")
    sent = None
    while True:
        while (now := _overview(table(), ranks, rows)) == sent:
            await changed.wait()
            await asyncio.sleep(max(batch_s, _MIN_BATCH_S))
        yield (sent := now)


def _overview(table: JobTable, ranks: IdSet | None, rows: int) -> Json:
    """With `ranks`, only the running jobs that touch them are counted and listed."""
    running = [(job, job.grant.ranks) for job in table.active.values() if job.grant is not None]
    queued = len(table.active) - len(running)
    if ranks is not None:
        running = [(job, held & ranks) for job, held in running if not held.isdisjoint(ranks)]
    return {
        "queued": queued,
        "running": len(running),
        "submitted": table.next_id - 1,
        "busy": str(IdSet.union_of(held for _, held in running)),
        "jobs": [job.row() for job, _ in running[:rows]],
    }
