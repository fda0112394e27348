"""Packs slots within a rank into one domain, a NUMA node or a socket, together with their GPUs."""

from functools import lru_cache

from fluxres.model import Shape
from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.share import Share, lowest_ids

_Level = tuple[Share, ...]
_MAX_CACHED = 4096


@lru_cache(_MAX_CACHED)
def pack(demand: Demand, slots: int, free: Share, shape: Shape) -> Share:
    """Put all slots in one domain if one has room.

    Otherwise keep each slot within one domain, for as long as that can be done.
    """
    levels, cores, gpus = _levels_of(shape), 0, 0
    left, missing = free, slots
    while missing:
        count, part = _next_part(demand, missing, left, levels)
        taken = lowest_ids(demand, count, part)
        cores, gpus, missing = cores | taken.cores, gpus | taken.gpus, missing - count
        left = Share(free.cores ^ cores, free.gpus ^ gpus)
    return Share(cores, gpus, slots * demand.memory_bytes)


def fits_in_one(demand: Demand, slots: int, free: Share, shape: Shape) -> bool:
    """Whether one domain has room for all the slots. A rank without a layout is one domain."""
    levels = _levels_of(shape)
    return not levels or any(_slots(demand, p) >= slots for p in _parts(free, levels[-1]))


def _next_part(demand: Demand, slots: int, free: Share, levels: list[_Level]) -> tuple[int, Share]:
    """Decide how many of the slots to place next, and from which free ids."""
    sized = [[(_slots(demand, part), part) for part in _parts(free, level)] for level in levels]
    for parts in sized:
        if enough := [part for count, part in parts if count >= slots]:
            return slots, min(enough, key=lambda part: part.cores.bit_count())
    for parts in reversed(sized):
        count, part = max(parts, key=lambda item: item[0])
        if count:  # Pack by the narrower domains inside this one.
            return _next_part(demand, count, part, levels)
    return (1, _straddle(demand, free, levels[-1])) if levels else (slots, free)


def _straddle(demand: Demand, free: Share, level: _Level) -> Share:
    """Place a slot that no domain holds, on as few domains as possible, the emptiest first."""
    parts = _parts(free, level)
    parts.sort(key=lambda p: (min(p.gpus.bit_count(), demand.gpus), p.cores.bit_count()))
    cores = gpus = 0
    for part in [*reversed(parts), free]:
        cores |= bitset.lowest(part.cores & ~cores, demand.cores - cores.bit_count())
        gpus |= bitset.lowest(part.gpus & ~gpus, demand.gpus - gpus.bit_count())
    return Share(cores, gpus)


def _parts(free: Share, level: _Level) -> list[Share]:
    return [Share(free.cores & domain.cores, free.gpus & domain.gpus) for domain in level]


def _slots(demand: Demand, part: Share) -> int:
    slots = part.cores.bit_count() // demand.cores
    return min(slots, part.gpus.bit_count() // demand.gpus) if demand.gpus else slots


@lru_cache(_MAX_CACHED)
def _levels_of(shape: Shape) -> list[_Level]:
    """A rank's NUMA nodes and sockets, the narrower level first.

    A socket may hold several NUMA nodes, or a NUMA node several sockets.
    """
    levels = sorted((shape.numa_nodes, shape.sockets), key=len, reverse=True)
    return [
        tuple(Share(bitset.from_idset(cores), bitset.from_idset(gpus)) for cores, gpus in level)
        for level in dict.fromkeys(levels)
        if len(level) > 1
    ]
