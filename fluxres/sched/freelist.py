"""The free list: which cores, GPUs and memory of each rank no job holds."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fluxres.model import IdSet, ResourceSet, Shape, rankmap
from fluxres.model.constraint import Constraint
from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import NO_CAPACITY, Capacity, CapacityIndex
from fluxres.sched.profile import MaintenanceProfile
from fluxres.sched.queue import Job
from fluxres.sched.search import Limit, Search, SlotsByRank

_MAX_CACHED = 4096
_ANYWHERE = Constraint()


class Share(NamedTuple):
    """Particular cores and GPUs of one rank, and an amount of its memory."""

    cores: Bitset = 0
    gpus: Bitset = 0
    memory_bytes: int = 0

    def capacity(self, *, idle: bool = False) -> Capacity:
        return Capacity(self.cores.bit_count(), self.gpus.bit_count(), self.memory_bytes, idle)


Pick = Callable[[Demand, int, Share, Shape], Share]
"""Chooses the ids for some slots on one rank: (demand, slots, what is free, the rank's shape)."""

_NOTHING = Share()


def lowest_ids(demand: Demand, slots: int, free: Share, _: Shape | None = None) -> Share:
    return Share(
        bitset.lowest(free.cores, slots * demand.cores),
        bitset.lowest(free.gpus, slots * demand.gpus),
        slots * demand.memory_bytes,
    )


def shares_by_rank(resources: ResourceSet) -> dict[int, Share]:
    return rankmap.by_rank(_shares_in(resources))


def _shares_in(resources: ResourceSet) -> Iterator[tuple[Share, IdSet]]:
    """Yield each distinct share in a resource set, with the ranks that have it."""
    if len(resources.shapes) == 1 and list(resources.memory.values()) in ([], [resources.ranks]):
        (shape,) = resources.shapes
        yield _share_of(shape, next(iter(resources.memory), 0)), resources.ranks
        return
    for one, memory_bytes, ranks in rankmap.cross(resources.shapes, resources.memory):
        yield _share_of(one or Shape(), memory_bytes or 0), ranks


@lru_cache(_MAX_CACHED)
def _share_of(shape: Shape, memory_bytes: int) -> Share:
    return Share(bitset.from_idset(shape.cores), bitset.from_idset(shape.gpus), memory_bytes)


@lru_cache(_MAX_CACHED)
def _shape_of(cores: Bitset, gpus: Bitset) -> Shape:
    return Shape(bitset.to_idset(cores), bitset.to_idset(gpus))


class FreeList:
    """Plugins use `find`, `could_fit` and `idle`. The other methods are for this package."""

    def __init__(self) -> None:
        self.available = CapacityIndex()  # How much of each rank is free.
        self.total = CapacityIndex()  # How much each rank has in all.
        self._resources = ResourceSet()
        self._up: Bitset = 0
        self._shapes: dict[int, Shape] = {}
        self._whole: dict[int, Share] = {}
        self._free: dict[int, Share] = {}  # Only for the ranks that have a job.
        self._holders: dict[int, dict[int, Share]] = {}  # By rank, then by job.
        self._held: dict[int, dict[int, Share]] = {}  # By job, then by rank.
        self._allowed: dict[Constraint, Bitset] = {}
        self._could_fit: dict[tuple[Demand, Bitset], bool] = {}
        self.now, self.maintenance = 0.0, MaintenanceProfile()
        # After this time, maintenance may be too close for a job for which `could_fit` said yes.
        self.recheck_at = math.inf

    def find(self, job: Job, among: IdSet | None = None) -> ResourceSet | None:
        """Find a placement on the lowest allowed ranks that have room, without booking it."""
        search = self.search(job, among=among)
        if not search.fits():
            return None
        return self.place(job.demand, search.fill(bitset.ids(search.candidates)))

    def could_fit(self, job: Job) -> bool:
        """Whether the job would fit on its allowed ranks if no other job ran."""
        if (key := (job.demand, self.blocked(job))) not in self._could_fit:
            if len(self._could_fit) >= _MAX_CACHED:
                self._could_fit.clear()
            self._could_fit[key] = Search(job.demand, self.total, self.allowed(job)).fits()
        if fits := self._could_fit[key]:
            last_start = self.maintenance.last_start(self.now, job.duration_s)
            self.recheck_at = min(self.recheck_at, last_start)
        return fits

    @property
    def idle(self) -> IdSet:
        """The up ranks that have no job."""
        return bitset.to_idset(self.available.with_room_for(Demand(exclusive=True), 1, self._up))

    def search(self, job: Job, limit: Limit | None = None, among: IdSet | None = None) -> Search:
        ranks = self.allowed(job)
        if among is not None:
            ranks &= bitset.from_idset(among)
        return Search(job.demand, self.available, ranks, limit)

    def allowed(self, job: Job) -> Bitset:
        """The up ranks that meet the job's constraint, and where it ends before maintenance."""
        ranks = self._up & ~late if (late := self.blocked(job)) else self._up
        if (constraint := job.demand.constraint) == _ANYWHERE:
            return ranks
        if constraint not in self._allowed:
            if len(self._allowed) >= _MAX_CACHED:
                self._allowed.clear()
            self._allowed[constraint] = bitset.from_idset(constraint.ranks_in(self._resources))
        return self._allowed[constraint] & ranks

    def blocked(self, job: Job) -> Bitset:
        """The ranks on which the job would run into maintenance."""
        return self.maintenance.blocked(self.now, job.duration_s)

    def place(
        self, demand: Demand, slots_by_rank: SlotsByRank, pick: Pick = lowest_ids
    ) -> ResourceSet:
        """Choose the cores and GPUs for the slots on each rank, and return them as a placement."""
        alike: dict[tuple[int, Share, int], list[int]] = {}
        for rank, slots in slots_by_rank.items():
            # Equal ranks share a Shape object, whose identity is far cheaper than its hash.
            alike.setdefault((slots, self.free_on(rank), id(self._shapes[rank])), []).append(rank)
        parts = []
        for (slots, free, _), ranks in alike.items():
            share = free if demand.exclusive else pick(demand, slots, free, self._shapes[ranks[0]])
            parts.append((share, IdSet(ranks)))
        nodes = self._resources.nodes.select(IdSet(slots_by_rank))
        if len(parts) == 1:  # The usual case, which is far quicker without grouping.
            cores, gpus, memory_bytes = parts[0][0]
            memory = {memory_bytes: nodes.ranks} if memory_bytes else {}
            return ResourceSet(nodes, {_shape_of(cores, gpus): nodes.ranks}, memory)
        return ResourceSet(
            nodes,
            rankmap.group((_shape_of(share.cores, share.gpus), ranks) for share, ranks in parts),
            rankmap.group((share.memory_bytes, at) for share, at in parts if share.memory_bytes),
        )

    def free_on(self, rank: int) -> Share:
        """What is free on a rank, whether the rank is up or not."""
        return self._free.get(rank) or self._whole.get(rank, _NOTHING)

    def shape_of(self, rank: int) -> Shape:
        return self._shapes[rank]

    def held_by(self, job_id: int) -> dict[int, Share]:
        return self._held[job_id]

    def book(self, job_id: int, placement: ResourceSet) -> None:
        """Mark a placement as held. This works even if its ranks are taken, down or unknown."""
        self._held[job_id] = held = shares_by_rank(placement)
        for rank, share in held.items():
            self._holders.setdefault(rank, {})[job_id] = share
            self._free[rank] = _subtract(self.free_on(rank), [share])
        self._index(held)

    def release(self, job_id: int) -> None:
        held = self._held.pop(job_id)
        for rank in held:
            del self._holders[rank][job_id]
        self._recount(held)

    def set_up(self, ranks: IdSet) -> None:
        self._up = bitset.from_idset(ranks)
        self._could_fit.clear()

    def set_resources(self, resources: ResourceSet, changed: IdSet) -> None:
        """Take a new resource set. The ranks in `changed` were added, replaced or removed."""
        self._resources, part = resources, resources.select(changed)
        self._allowed.clear()
        self._could_fit.clear()
        for shape, ranks in part.shapes.items():
            self._shapes.update(dict.fromkeys(ranks, shape))
        capacity = {}
        for share, ranks in [*_shares_in(part), (_NOTHING, changed - part.ranks)]:
            self._whole.update(dict.fromkeys(ranks, share))
            capacity.update(dict.fromkeys(ranks, share.capacity(idle=True)))
        self.total.update(capacity)
        self._recount(capacity)

    def _recount(self, ranks: Collection[int]) -> None:
        """Work out what is free on some ranks from the jobs that hold parts of them.

        A refused grant may overlap another job, so just adding back what an ended job held could
        free that other job's cores.
        """
        for rank in ranks:
            if holders := self._holders.get(rank):
                self._free[rank] = _subtract(self._whole.get(rank, _NOTHING), holders.values())
            elif holders is not None:
                del self._holders[rank], self._free[rank]
        self._index(ranks)

    def _index(self, ranks: Collection[int]) -> None:
        free, capacity = self._free, self.total.of
        self.available.update(
            {r: free[r].capacity() if r in free else capacity.get(r, NO_CAPACITY) for r in ranks}
        )


def _subtract(whole: Share, parts: Iterable[Share]) -> Share:
    cores = gpus = memory_bytes = 0
    for part_cores, part_gpus, part_bytes in parts:
        cores |= part_cores
        gpus |= part_gpus
        memory_bytes += part_bytes
    return Share(
        whole.cores & ~cores, whole.gpus & ~gpus, max(whole.memory_bytes - memory_bytes, 0)
    )
