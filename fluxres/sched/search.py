"""The search for the ranks on which one demand's slots go."""

from collections.abc import Iterable
from typing import NamedTuple

from fluxres.model.jobspec import Demand
from fluxres.sched import bits
from fluxres.sched.bits import Bits
from fluxres.sched.rooms import Room, Rooms

Spread = dict[int, int]
"""The number of slots on each rank."""

_FEW_RANKS = 32  # So few that it is quicker to visit each than to ask the index.


class Cap(NamedTuple):
    """On `ranks`, a search may use no more than `rooms`, however much is free."""

    ranks: Bits
    rooms: Rooms


def usable_slots(demand: Demand, room: Room) -> int:
    """How many slots a rank can give. With a number of nodes, that is its share or nothing."""
    slots = room.slots(demand)
    if not demand.nodes:
        return slots
    share = demand.slots // demand.nodes
    return share if slots >= share else 0


class Search:
    """Good until the rooms change. `candidates` are the ranks that can give any slots."""

    def __init__(self, demand: Demand, rooms: Rooms, ranks: Bits, cap: Cap | None = None) -> None:
        self.demand, self.rooms, self._cap = demand, rooms, cap
        self.candidates = self.holding(demand.slots // (demand.nodes or demand.slots), ranks)

    def holding(self, slots: int, ranks: Bits) -> Bits:
        ranks = self.rooms.holding(self.demand, slots, ranks)
        if self._cap and (capped := ranks & self._cap.ranks):
            return ranks ^ capped | self._cap.rooms.holding(self.demand, slots, capped)
        return ranks

    def slots_on(self, rank: int) -> int:
        slots = usable_slots(self.demand, self.rooms.of[rank])
        if self._cap and (room := self._cap.rooms.of.get(rank)):
            return min(slots, usable_slots(self.demand, room))
        return slots

    def fits(self) -> bool:
        ranks, lacking = self.candidates, self.demand.slots
        if not ranks or lacking == 1:
            return bool(ranks)
        if self.demand.nodes:
            return ranks.bit_count() >= self.demand.nodes
        counted = 0  # On each of `ranks`, which all hold one more.
        while (count := ranks.bit_count()) > _FEW_RANKS or count >= lacking:
            if (lacking := lacking - count) <= 0:
                return True
            counted += 1
            ranks = self.holding(counted + 1, ranks)
        return sum(self.slots_on(rank) - counted for rank in bits.each(ranks)) >= lacking

    def fill(self, ranks: Iterable[int]) -> Spread:
        """Fill these candidates in order, until all slots are placed."""
        spread, lacking = {}, self.demand.slots
        for rank in ranks:
            spread[rank] = min(self.slots_on(rank), lacking)
            if not (lacking := lacking - spread[rank]):
                break
        return spread
