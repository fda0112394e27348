"""What a queued job waits for. It is worked out when somebody asks."""

from fluxres.model.allocation import unallocated
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.ledger import Ledger


class Reasons:
    """For one moment. Equal demands share one answer."""

    def __init__(self, inventory: Inventory, ledger: Ledger) -> None:
        self._inventory = inventory
        self._up = inventory.now.resources.select(inventory.now.up)
        allocated = ledger.allocated(self._up)
        self._idle = self._up.select(self._up.ranks - allocated.ranks)
        self._free = unallocated(self._up, allocated)
        self._known: dict[Demand, str] = {}

    def lacking(self, demand: Demand, duration_s: float) -> str:
        """Empty if the demand could be met right now."""
        if demand not in self._known:
            self._known[demand] = self._work_out(demand)
        return self._known[demand]

    def _work_out(self, demand: Demand) -> str:
        if lack := self._inventory.lacking(demand):
            return f"waits for {name_ranks(self._inventory.now.missing)} to be discovered: {lack}"
        if lack := shortfall(demand, self._up, "up"):
            return f"waits for nodes that are down: {lack}"
        if demand.exclusive:
            lack = shortfall(demand, self._idle, "idle")
        elif not self._free.ranks:
            lack = "no core is free"
        else:
            lack = shortfall(demand, self._free, "free")
        return lack and f"waits for resources: {lack}"
