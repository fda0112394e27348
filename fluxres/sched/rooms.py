"""How much room each rank has, indexed so that a search never visits ranks one by one."""

from collections.abc import Mapping
from typing import NamedTuple

from fluxres.model.fit import slots_in
from fluxres.model.jobspec import Demand
from fluxres.sched import bits
from fluxres.sched.bits import Bits

_MAX_CACHED = 256


class Room(NamedTuple):
    cores: int = 0
    gpus: int = 0
    memory_bytes: int = 0
    idle: bool = False  # Whether no job is on the rank.

    def slots(self, demand: Demand) -> int:
        if demand.exclusive and not self.idle:
            return 0
        return slots_in(demand, self.cores, self.gpus, self.memory_bytes)

    def plus(self, other: "Room", times: int = 1) -> "Room":
        return Room(
            self.cores + times * other.cores,
            self.gpus + times * other.gpus,
            self.memory_bytes + times * other.memory_bytes,
        )


NO_ROOM = Room()


class Column:
    """A number for each rank, bit-sliced: plane i holds the ranks whose number has bit i set.

    A query costs one step for each plane, however many ranks and distinct numbers there are.
    """

    def __init__(self) -> None:
        self._planes: list[Bits] = []
        self._at_least: dict[int, Bits] = {}

    def change(self, ranks: Bits, old: int, new: int) -> None:
        planes, flipped = self._planes, (old if old > 0 else 0) ^ (new if new > 0 else 0)
        while len(planes) < flipped.bit_length():
            planes.append(0)
        while flipped:
            plane = flipped.bit_length() - 1
            planes[plane] ^= ranks
            flipped ^= 1 << plane
        self._at_least.clear()

    def at_least(self, number: int) -> Bits:
        """`number` must be above 0."""
        if (ranks := self._at_least.get(number)) is None:
            if len(self._at_least) >= _MAX_CACHED:
                self._at_least.clear()
            ranks = self._at_least[number] = self._compare(number)
        return ranks

    def _compare(self, number: int) -> Bits:
        if number.bit_length() > len(self._planes):
            return 0
        lowest = bits.first(number)
        ranks = self._planes[lowest]
        for place, plane in enumerate(self._planes[lowest + 1 :], lowest + 1):
            ranks = ranks & plane if number >> place & 1 else ranks | plane
        return ranks

    def smallest(self, ranks: Bits) -> Bits:
        """Those of `ranks` that have the smallest number."""
        for plane in reversed(self._planes):
            ranks = ranks ^ (ranks & plane) or ranks
        return ranks

    def largest(self, ranks: Bits) -> Bits:
        for plane in reversed(self._planes):
            ranks = ranks & plane or ranks
        return ranks


class Rooms:
    """A Room for each rank. Ranks that change alike share one value, and one update."""

    def __init__(self) -> None:
        self.of: dict[int, Room] = {}
        self.cores, self._gpus, self._memory, self._idle = self._columns = [
            Column() for _ in Room._fields
        ]

    def update(self, rooms: Mapping[int, Room]) -> None:
        changes: dict[tuple[Room, Room], list[int]] = {}
        for rank, room in rooms.items():
            changes.setdefault((self.of.get(rank, NO_ROOM), room), []).append(rank)
        for (before, after), ranks in changes.items():
            self._change(ranks, before, after)

    def _change(self, ranks: list[int], before: Room, after: Room) -> None:
        self.of.update(dict.fromkeys(ranks, after))
        changed = bits.from_ids(ranks)
        for column, old, new in zip(self._columns, before, after, strict=True):
            if old != new:
                column.change(changed, old, new)

    def holding(self, demand: Demand, slots: int, ranks: Bits) -> Bits:
        """Those of `ranks` that have room for `slots` of the demand's slots."""
        if demand.exclusive:
            ranks &= self._idle.at_least(1)
        if ranks and demand.gpus:
            ranks &= self._gpus.at_least(demand.gpus * slots)
        if ranks:
            ranks &= self.cores.at_least(demand.cores * slots)
        if ranks and demand.memory_bytes:
            ranks &= self._memory.at_least(demand.memory_bytes * slots)
        return ranks
