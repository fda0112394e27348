"""Finds the ranks on which the slots of one demand can go."""

from collections.abc import Iterable
from typing import NamedTuple

from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import Capacity, CapacityIndex

Layout = list[tuple[int, Bitset]]
"""Where a job's slots go: groups of ranks of equal capacity, with the slots on each rank."""

_FEW_RANKS = 32  # Up to this many ranks, visiting each is quicker than asking the index.


class Limit(NamedTuple):
    """However much is free, a search must avoid `closed`, and keep to `capacities` on `ranks`."""

    closed: Bitset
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
        if limit:
            ranks &= ~limit.closed
        self.candidates = self.with_room_for(demand.slots // (demand.nodes or demand.slots), ranks)

    def with_room_for(self, slots: int, ranks: Bitset) -> Bitset:
        ranks = self.capacities.with_room_for(self.demand, slots, ranks)
        if self._limit and (limited := ranks & self._limit.ranks):
            return ranks ^ limited | self._limit.capacities.with_room_for(
                self.demand, slots, limited
            )
        return ranks

    def slots_on(self, rank: int) -> int:
        slots = usable_slots(self.demand, self.capacities.of(rank))
        if self._limit and self._limit.ranks >> rank & 1:
            return min(slots, usable_slots(self.demand, self._limit.capacities.of(rank)))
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
        while ranks and missing > 0:
            slots, equal = self._like_first(ranks)
            missing, ranks = missing - (slots - counted) * equal.bit_count(), ranks ^ equal
        return missing <= 0

    def fill(self, choices: Iterable[Bitset]) -> Layout:
        """Put slots on these sets of candidates in turn, lowest rank first."""
        layout, missing = [], self.demand.slots
        for choice in choices:
            ranks = choice
            while ranks:
                slots, equal = self._like_first(ranks)
                if others := ranks ^ equal:
                    equal &= (1 << bitset.first(others)) - 1
                if count := min(equal.bit_count(), missing // slots):
                    taken = bitset.lowest(equal, count)
                    layout.append((slots, taken))
                    missing, ranks = missing - slots * count, ranks ^ taken
                else:
                    layout.append((missing, bitset.lowest(equal, 1)))
                    missing = 0
                if not missing:
                    return layout
        return layout

    def _like_first(self, ranks: Bitset) -> tuple[int, Bitset]:
        """The slots that the first of `ranks` gives, and those of `ranks` that are like it."""
        rank, limit = bitset.first(ranks), self._limit
        equal = ranks & self.capacities.alike(self.capacities.of(rank))
        if limit and (limited := equal & limit.ranks):
            equal = 1 << rank if limited >> rank & 1 else equal ^ limited
        return self.slots_on(rank), equal
