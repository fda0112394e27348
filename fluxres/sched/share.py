"""What a job holds of one rank, as bitsets."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from fluxres.model import IdSet, ResourceSet, Shape, rankmap
from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import Capacity

_MAX_CACHED = 4096


class Share(NamedTuple):
    """Particular cores and GPUs of one rank, and an amount of its memory."""

    cores: Bitset = 0
    gpus: Bitset = 0
    memory_bytes: int = 0

    def capacity(self, *, idle: bool = False) -> Capacity:
        return Capacity(self.cores.bit_count(), self.gpus.bit_count(), self.memory_bytes, idle)


Pick = Callable[[Demand, int, Share, Shape], Share]
"""Chooses the ids for some slots on one rank: (demand, slots, what is free, the rank's shape)."""

NOTHING = Share()


def lowest_ids(demand: Demand, slots: int, free: Share, _: Shape | None = None) -> Share:
    return Share(
        bitset.lowest(free.cores, slots * demand.cores),
        bitset.lowest(free.gpus, slots * demand.gpus),
        slots * demand.memory_bytes,
    )


def shares_in(resources: ResourceSet) -> list[tuple[Share, IdSet]]:
    """Each distinct share in a resource set, with the ranks that have it."""
    shapes, memory = resources.shapes, resources.memory
    if not memory or list(memory.values()) == [resources.ranks]:
        memory_bytes = next(iter(memory), 0)
        return [(share_of(shape, memory_bytes), ranks) for shape, ranks in shapes.items()]
    parts = rankmap.cross(shapes, memory)
    return [(share_of(shape or Shape(), size or 0), ranks) for shape, size, ranks in parts]


@lru_cache(_MAX_CACHED)
def share_of(shape: Shape, memory_bytes: int) -> Share:
    return Share(bitset.from_idset(shape.cores), bitset.from_idset(shape.gpus), memory_bytes)


@lru_cache(_MAX_CACHED)
def shape_of(cores: Bitset, gpus: Bitset) -> Shape:
    return Shape(bitset.to_idset(cores), bitset.to_idset(gpus))


def subtract(whole: Share, parts: Iterable[Share]) -> Share:
    cores = gpus = memory_bytes = 0
    for part_cores, part_gpus, part_bytes in parts:
        cores |= part_cores
        gpus |= part_gpus
        memory_bytes += part_bytes
    return Share(
        whole.cores & ~cores, whole.gpus & ~gpus, max(whole.memory_bytes - memory_bytes, 0)
    )
