"""How much each rank has, indexed so that a search never visits ranks one by one."""

from collections.abc import Mapping
from typing import NamedTuple

from fluxres.model.fit import slots_in
from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset

_MAX_CACHED = 256


class Capacity(NamedTuple):
    """An amount of one rank: numbers of cores and GPUs, without their ids."""

    cores: int = 0
    gpus: int = 0
    memory_bytes: int = 0
    idle: bool = False  # Whether the rank has no job.

    def slots(self, demand: Demand) -> int:
        if demand.exclusive and not self.idle:
            return 0
        return slots_in(demand, self.cores, self.gpus, self.memory_bytes)

    def plus(self, other: "Capacity", times: int = 1) -> "Capacity":
        return Capacity(
            self.cores + times * other.cores,
            self.gpus + times * other.gpus,
            self.memory_bytes + times * other.memory_bytes,
        )


NO_CAPACITY = Capacity()


class BitSlicedIndex:
    """Holds a number for each rank. Plane i is the set of ranks whose number has bit i set.

    A query costs one step for each plane, however many ranks and distinct numbers there are.
    """

    def __init__(self) -> None:
        self._planes: list[Bitset] = []
        self._at_least: dict[int, Bitset] = {}

    def change(self, ranks: Bitset, old: int, new: int) -> None:
        """Change the number of `ranks`, which all have `old`. A negative number counts as 0."""
        planes, flipped = self._planes, (old if old > 0 else 0) ^ (new if new > 0 else 0)
        while len(planes) < flipped.bit_length():
            planes.append(0)
        while flipped:
            plane = flipped.bit_length() - 1
            planes[plane] ^= ranks
            flipped ^= 1 << plane
        self._at_least.clear()

    def at_least(self, number: int) -> Bitset:
        """The ranks that have at least `number`, which must be above 0."""
        if (ranks := self._at_least.get(number)) is None:
            if len(self._at_least) >= _MAX_CACHED:
                self._at_least.clear()
            ranks = self._at_least[number] = self._compare(number)
        return ranks

    def _compare(self, number: int) -> Bitset:
        if number.bit_length() > len(self._planes):
            return 0
        lowest = bitset.first(number)
        ranks = self._planes[lowest]
        for place, plane in enumerate(self._planes[lowest + 1 :], lowest + 1):
            ranks = ranks & plane if number >> place & 1 else ranks | plane
        return ranks

    def smallest(self, ranks: Bitset) -> Bitset:
        """The ranks among `ranks` that have the smallest number."""
        for plane in reversed(self._planes):
            ranks = ranks ^ (ranks & plane) or ranks
        return ranks

    def largest(self, ranks: Bitset) -> Bitset:
        for plane in reversed(self._planes):
            ranks = ranks & plane or ranks
        return ranks


class CapacityIndex:
    """A Capacity for each rank. Ranks that change in the same way are updated together."""

    def __init__(self) -> None:
        self.of: dict[int, Capacity] = {}
        self.cores, self._gpus, self._memory, self._idle = self._columns = [
            BitSlicedIndex() for _ in Capacity._fields
        ]

    def update(self, capacities: Mapping[int, Capacity]) -> None:
        changes: dict[tuple[Capacity, Capacity], list[int]] = {}
        for rank, capacity in capacities.items():
            changes.setdefault((self.of.get(rank, NO_CAPACITY), capacity), []).append(rank)
        for (before, after), ranks in changes.items():
            self._change(ranks, before, after)

    def _change(self, ranks: list[int], before: Capacity, after: Capacity) -> None:
        self.of.update(dict.fromkeys(ranks, after))
        changed = bitset.from_ids(ranks)
        for column, old, new in zip(self._columns, before, after, strict=True):
            if old != new:
                column.change(changed, old, new)

    def with_room_for(self, demand: Demand, slots: int, ranks: Bitset) -> Bitset:
        """The ranks among `ranks` that each hold at least `slots` of the demand's slots."""
        if demand.exclusive:
            ranks &= self._idle.at_least(1)
        if ranks and demand.gpus:
            ranks &= self._gpus.at_least(demand.gpus * slots)
        if ranks:
            ranks &= self.cores.at_least(demand.cores * slots)
        if ranks and demand.memory_bytes:
            ranks &= self._memory.at_least(demand.memory_bytes * slots)
        return ranks
