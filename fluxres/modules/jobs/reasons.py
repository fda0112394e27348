"""What a queued job waits for. It is worked out when somebody asks."""

import time

from fluxres.model.allocation import unallocated
from fluxres.model.duration import format_duration
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.model.timestamp import format_time
from fluxres.model.windows import Window, overrun, ranks_in
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.ledger import Ledger


class Reasons:
    """For one moment. Equal demands share one answer."""

    def __init__(self, inventory: Inventory, ledger: Ledger) -> None:
        self._inventory, self._now = inventory, time.time()
        self._up = inventory.now.resources.select(inventory.now.up)
        allocated = ledger.allocated(self._up)
        self._idle = self._up.select(self._up.ranks - allocated.ranks)
        self._free = unallocated(self._up, allocated)
        self._known: dict[tuple[Demand, float], str] = {}

    def lacking(self, demand: Demand, duration_s: float) -> str:
        """Empty if the demand could be met right now."""
        if (key := (demand, duration_s)) not in self._known:
            self._known[key] = self._work_out(demand, duration_s)
        return self._known[key]

    def _work_out(self, demand: Demand, duration_s: float) -> str:
        now = self._inventory.now
        if lack := self._inventory.lacking(demand):
            if self._inventory.is_final:
                return f"waits for nodes that are excluded: {lack}"
            return f"waits for {name_ranks(now.missing)} to be discovered: {lack}"
        if lack := shortfall(demand, self._up, "up"):
            return f"waits for nodes that are down: {lack}"
        room = self._idle if demand.exclusive else self._free
        if not (room.ranks or demand.exclusive):
            return "waits for resources: no core is free"
        if lack := shortfall(demand, room, "idle" if demand.exclusive else "free"):
            return f"waits for resources: {lack}"
        ahead = overrun(now.maintenance, self._now, duration_s)
        if ahead and shortfall(demand, room.select(room.ranks - ranks_in(ahead))):
            return self._too_long(next(w for w in ahead if not w.ranks.isdisjoint(room.ranks)))
        return ""

    def _too_long(self, window: Window) -> str:
        left = format_duration(int(max(window.start - self._now, 0)))
        return (
            f"it would run into maintenance {window.id} at {format_time(window.start)}: "
            f"only a job with a time limit (-t) under {left} can start there"
        )
