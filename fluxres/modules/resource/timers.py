"""What is due by the clock: deadlines, drains that lift themselves, and maintenance windows.

The times are part of the stored state, so what fell due while rank 0 was away is done at its start.
"""

import asyncio
import contextlib
import math

from fluxres.broker.clock import Clock
from fluxres.modules.resource import drain, events, maintenance, reservations
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.state import State

_RETRY_S = 1.0
_LOOK_S = 10.0  # The wall clock may be stepped, and a sleep does not follow it.


async def run(log: Log, clock: Clock) -> None:
    while True:
        if (left_s := next_due(log.state) - clock.time()) <= 0:
            try:
                await log.submit(run_due)
            except OSError:  # The store is failing.
                await asyncio.sleep(_RETRY_S)
        elif left_s == math.inf:
            await log.changed()
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left_s, _LOOK_S)):
                    await log.changed()


def next_due(state: State) -> float:
    items = (one.due for held in state.supplies.drains.values() for one in held)
    return min(state.drains.due, state.windows.due, *items)


def run_due(draft: Draft) -> None:
    """Windows go first, so that a node between two that touch is never up."""
    maintenance.run_due(draft)
    reservations.run_due(draft)
    for one, ranks in list(draft.state.drains.groups.items()):
        order = drain.Order(ranks, one.userid, "", "update", one.source, one.by)
        if 0 < one.until <= draft.now:
            drain.post(draft, events.Undrain, order, cause=events.EXPIRED, id=one.id)
        elif 0 < one.deadline <= draft.now:
            more = {"stop": True, "cause": "deadline", "id": one.id, "until": one.until}
            drain.post(draft, events.Drain, order, **more)
    for (pool, item), held in draft.state.supplies.drains.items():
        for one in (one for one in held if one.due <= draft.now):
            draft.post(
                events.PoolUndrain(
                    pool, [item], by=one.by, userid=one.userid, cause=events.EXPIRED, id=one.id
                )
            )
