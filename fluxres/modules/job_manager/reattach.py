"""Tells a broker that is being restarted from one that is lost."""

import asyncio
import math
from collections.abc import Callable

from fluxres.broker.context import Context
from fluxres.config.jobs import job_settings
from fluxres.model.idset import EMPTY, IdSet


def reattach_timeout_s(context: Context) -> float:
    """How long jobs wait for a broker. Only those of a system instance come back to their jobs."""
    if not context.tree.is_system_instance:
        return 0.0
    return job_settings(context.config.site.config).reattach_timeout_s


class OfflineRanks:
    def __init__(self, context: Context, on_overdue: Callable[[], None]) -> None:
        self.overdue = EMPTY  # The ranks that have been offline for too long.
        self._context, self._on_overdue = context, on_overdue
        self._offline = EMPTY
        self._awaited: dict[asyncio.Task[None], IdSet] = {}  # By timer, the ranks not yet overdue.

    def update(self, offline: IdSet) -> bool:
        """Returns whether any of these ranks has just gone."""
        if offline == self._offline:
            return False
        gone, self._offline = offline - self._offline, offline
        self.overdue &= offline
        for timer in list(self._awaited):
            self._awaited[timer] &= offline
            if not self._awaited[timer]:
                timer.cancel()
                del self._awaited[timer]
        if not (timeout_s := reattach_timeout_s(self._context)):
            self.overdue |= gone
        elif gone and timeout_s < math.inf:
            self._awaited[self._context.spawn(self._expire(timeout_s))] = gone
        return bool(gone)

    async def _expire(self, timeout_s: float) -> None:
        await asyncio.sleep(timeout_s)
        timer = asyncio.current_task()
        assert timer is not None
        self.overdue |= self._awaited.pop(timer)
        self._on_overdue()
