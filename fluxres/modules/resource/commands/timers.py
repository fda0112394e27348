"""What is due by the clock: deadlines, drains that lift themselves, and maintenance windows.

The times are part of the stored state, so what fell due while rank 0 was away is done at its start.
"""

import asyncio
import contextlib
import math
import time

from fluxres.model.idset import EMPTY
from fluxres.modules.resource.commands import maintenance, orders, supplying
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.drains import EXPIRED
from fluxres.modules.resource.values.state import Draft, State
from fluxres.wire.message import Json

_RETRY_S = 1.0
_LOOK_S = 10.0  # The wall clock may be stepped, and a sleep does not follow it.


async def run(reslog: Reslog) -> None:
    while True:
        if (left_s := next_due(reslog.state) - time.time()) <= 0:
            try:
                await reslog.submit(run_due)
            except OSError:  # The store is failing.
                await asyncio.sleep(_RETRY_S)
        elif left_s == math.inf:
            await reslog.changed.wait()
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left_s, _LOOK_S)):
                    await reslog.changed.wait()


def next_due(state: State) -> float:
    items = (drain.due for held in state.stock.drains.values() for drain in held)
    return min(state.drains.due, maintenance.next_due(state.windows), *items)


def run_due(draft: Draft) -> Json:
    """Windows go first, so that a node between two that touch is never up."""
    maintenance.run_due(draft)
    for drain, ranks in list(draft.state.drains.groups.items()):
        order = orders.Order(ranks, drain.userid, "", "update", drain.source, drain.by)
        if 0 < drain.until <= draft.now:
            orders.log(draft, "undrain", order, cause=EXPIRED, id=drain.id)
        elif 0 < drain.deadline <= draft.now:
            until = {"until": drain.until} if drain.until else {}
            orders.log(draft, "drain", order, stop=True, cause="deadline", id=drain.id, **until)
    for (pool, item), held in draft.state.stock.drains.items():
        for drain in held:
            if drain.due <= draft.now:
                context = orders.Order(EMPTY, drain.userid, by=drain.by).context()
                supplying.lift(draft, pool, [item], context | {"cause": EXPIRED, "id": drain.id})
    return {}
