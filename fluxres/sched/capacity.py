"""How much each rank has, indexed so that a search never visits ranks one by one."""

from collections.abc import Iterator, Mapping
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

    def copy(self) -> "BitSlicedIndex":
        other = BitSlicedIndex()
        other._planes = self._planes.copy()
        return other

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
        self.core_count = 0  # Of all ranks together.
        self._base: Mapping[int, Capacity] = {}
        self._own: dict[int, Capacity] = {}  # The ranks that differ from `_base`.
        self._ranks_with: dict[Capacity, Bitset] = {}
        self._set_columns([BitSlicedIndex() for _ in Capacity._fields])

    def _set_columns(self, columns: list[BitSlicedIndex]) -> None:
        self.cores, self._gpus, self._memory, self._idle = self._columns = columns

    def copy(self) -> "CapacityIndex":
        """A copy costs nothing for each rank that still has what it had in the first index.

        So that first index must not change while its copies are in use.
        """
        other = CapacityIndex.__new__(CapacityIndex)
        other.core_count, other._ranks_with = self.core_count, self._ranks_with.copy()
        other._base, other._own = (self._base, self._own.copy()) if self._base else (self._own, {})
        other._set_columns([column.copy() for column in self._columns])
        return other

    def of(self, rank: int) -> Capacity:
        return self._own.get(rank) or self._base.get(rank, NO_CAPACITY)

    @property
    def idle(self) -> Bitset:
        return self._idle.at_least(1)

    def alike(self, capacity: Capacity) -> Bitset:
        """The ranks that have exactly this capacity."""
        return self._ranks_with[capacity]

    def groups(self, ranks: Bitset) -> Iterator[tuple[Capacity, Bitset]]:
        """Split ranks that have some capacity into groups of equal ones."""
        while ranks:
            capacity = self.of(ranks.bit_length() - 1)
            ranks ^= (equal := ranks & self._ranks_with[capacity])
            yield capacity, equal

    def sum_of(self, ranks: Bitset) -> Capacity:
        total = NO_CAPACITY
        for capacity, equal in self.groups(ranks):
            total = total.plus(capacity, equal.bit_count())
        return total

    def update(self, capacities: Mapping[int, Capacity]) -> None:
        changes: dict[tuple[Capacity, Capacity], list[int]] = {}
        for rank, capacity in capacities.items():
            changes.setdefault((self._swap(rank, capacity), capacity), []).append(rank)
        for (before, after), ranks in changes.items():
            self._change(bitset.from_ids(ranks), len(ranks), before, after)

    def set(self, rank: int, capacity: Capacity) -> None:
        self._change(1 << rank, 1, self._swap(rank, capacity), capacity)

    def _swap(self, rank: int, capacity: Capacity) -> Capacity:
        """Store a rank's capacity, and return the one before."""
        base = self._base.get(rank, NO_CAPACITY)
        before = self._own.pop(rank, base)
        if capacity != base:
            self._own[rank] = capacity
        return before

    def _change(self, ranks: Bitset, count: int, before: Capacity, after: Capacity) -> None:
        self.core_count += count * (after.cores - before.cores)
        if left := self._ranks_with.pop(before, 0) & ~ranks:
            self._ranks_with[before] = left
        self._ranks_with[after] = self._ranks_with.get(after, 0) | ranks
        for column, old, new in zip(self._columns, before, after, strict=True):
            if old != new:
                column.change(ranks, old, new)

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
