"""Finds the ranks on which the slots of one demand can go."""

from collections.abc import Iterable
from typing import NamedTuple

from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import Capacity, CapacityIndex

SlotsByRank = dict[int, int]
"""The number of slots on each rank."""

_FEW_RANKS = 32  # Up to this many ranks, visiting each is quicker than asking the index.


class Limit(NamedTuple):
    """On `ranks`, a search may use no more than `capacities`, however much is free there."""

    ranks: Bitset
    capacities: CapacityIndex


def usable_slots(demand: Demand, capacity: Capacity) -> int:
    """How many slots a rank can give.

    If the demand names a number of nodes, a rank gives an equal share of the slots or nothing.
    """
    slots = capacity.slots(demand)
    if not demand.nodes:
        return slots
    share = demand.slots // demand.nodes
    return share if slots >= share else 0


class Search:
    """A search is valid until `capacities` changes.

    `candidates` are the ranks that can give slots.
    """

    def __init__(
        self, demand: Demand, capacities: CapacityIndex, ranks: Bitset, limit: Limit | None = None
    ) -> None:
        self.demand, self.capacities, self._limit = demand, capacities, limit
        self.candidates = self.with_room_for(demand.slots // (demand.nodes or demand.slots), ranks)

    def with_room_for(self, slots: int, ranks: Bitset) -> Bitset:
        ranks = self.capacities.with_room_for(self.demand, slots, ranks)
        if self._limit and (limited := ranks & self._limit.ranks):
            return ranks ^ limited | self._limit.capacities.with_room_for(
                self.demand, slots, limited
            )
        return ranks

    def slots_on(self, rank: int) -> int:
        slots = usable_slots(self.demand, self.capacities.of[rank])
        if self._limit and (capacity := self._limit.capacities.of.get(rank)):
            return min(slots, usable_slots(self.demand, capacity))
        return slots

    def fits(self) -> bool:
        ranks, missing = self.candidates, self.demand.slots
        if not ranks or missing == 1:
            return bool(ranks)
        if self.demand.nodes:
            return ranks.bit_count() >= self.demand.nodes
        # The slots counted so far on each of `ranks`, which all hold at least one more.
        counted = 0
        while (count := ranks.bit_count()) > _FEW_RANKS or count >= missing:
            if (missing := missing - count) <= 0:
                return True
            counted += 1
            ranks = self.with_room_for(counted + 1, ranks)
        return sum(self.slots_on(rank) - counted for rank in bitset.ids(ranks)) >= missing

    def fill(self, ranks: Iterable[int]) -> SlotsByRank:
        """Put slots on these candidates in order, until all slots are placed."""
        slots_by_rank, missing = {}, self.demand.slots
        for rank in ranks:
            slots_by_rank[rank] = min(self.slots_on(rank), missing)
            if not (missing := missing - slots_by_rank[rank]):
                break
        return slots_by_rank
