"""The free list: owns which cores, GPUs and memory of each rank no job holds."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fluxres.model import IdSet, ResourceSet, Shape, rankmap
from fluxres.model.constraint import Constraint
from fluxres.model.jobspec import Demand
from fluxres.sched import bits
from fluxres.sched.bits import Bits
from fluxres.sched.outlook import Outlook
from fluxres.sched.queue import Job
from fluxres.sched.rooms import NO_ROOM, Room, Rooms
from fluxres.sched.search import Cap, Search, Spread

_MAX_CACHED = 4096
_ANYWHERE = Constraint()


class Share(NamedTuple):
    """Some of one rank."""

    cores: Bits = 0
    gpus: Bits = 0
    memory_bytes: int = 0

    def room(self, *, idle: bool = False) -> Room:
        return Room(self.cores.bit_count(), self.gpus.bit_count(), self.memory_bytes, idle)


Pick = Callable[[Demand, int, Share, Shape], Share]
"""Chooses ids for so many of a demand's slots, from what is free on a rank of that shape."""

_NOTHING = Share()


def lowest_ids(demand: Demand, slots: int, free: Share, _: Shape | None = None) -> Share:
    return Share(
        bits.head(free.cores, slots * demand.cores),
        bits.head(free.gpus, slots * demand.gpus),
        slots * demand.memory_bytes,
    )


def shares_in(resources: ResourceSet) -> Iterator[tuple[Share, IdSet]]:
    """Each distinct share, with the ranks that have it."""
    if len(resources.shapes) == 1 and list(resources.memory.values()) in ([], [resources.ranks]):
        (shape,) = resources.shapes
        yield _share_of(shape, next(iter(resources.memory), 0)), resources.ranks
        return
    for one, memory_bytes, ranks in rankmap.cross(resources.shapes, resources.memory):
        yield _share_of(one or Shape(), memory_bytes or 0), ranks


@lru_cache(_MAX_CACHED)
def _share_of(shape: Shape, memory_bytes: int) -> Share:
    return Share(bits.from_idset(shape.cores), bits.from_idset(shape.gpus), memory_bytes)


@lru_cache(_MAX_CACHED)
def _shape_of(cores: Bits, gpus: Bits) -> Shape:
    return Shape(bits.to_idset(cores), bits.to_idset(gpus))


class FreeList:
    """Plugins use `find`, `could_fit` and `idle`. The rest serves this package."""

    def __init__(self) -> None:
        self.rooms, self.capacity = Rooms(), Rooms()  # What is free, and what there is.
        self._resources = ResourceSet()
        self._up: Bits = 0
        self._shapes: dict[int, Shape] = {}
        self._whole: dict[int, Share] = {}
        self._free: dict[int, Share] = {}  # Of the ranks that have a job.
        self._holders: dict[int, dict[int, Share]] = {}  # By rank, then by job.
        self._held: dict[int, dict[int, Share]] = {}  # By job, then by rank.
        self._allowed: dict[Constraint, Bits] = {}
        self._could_fit: dict[tuple[Demand, Bits], bool] = {}
        self.now, self.outlook = 0.0, Outlook()
        self.sure_until = math.inf  # Later, time alone may overturn a yes of `could_fit`.

    def find(self, job: Job, among: IdSet | None = None) -> ResourceSet | None:
        """A placement on the lowest allowed ranks that have room. Nothing is booked by this."""
        search = self.search(job, among=among)
        if not search.fits():
            return None
        return self.carve(job.demand, search.fill(bits.each(search.candidates)))

    def could_fit(self, job: Job) -> bool:
        """Whether the job would fit on the ranks that it is allowed, if nothing ran."""
        if (key := (job.demand, self.overrun(job))) not in self._could_fit:
            if len(self._could_fit) >= _MAX_CACHED:
                self._could_fit.clear()
            self._could_fit[key] = Search(job.demand, self.capacity, self.allowed(job)).fits()
        if fits := self._could_fit[key]:
            last_start = self.outlook.last_start(self.now, job.duration_s)
            self.sure_until = min(self.sure_until, last_start)
        return fits

    @property
    def idle(self) -> IdSet:
        """The up ranks that have no job."""
        return bits.to_idset(self.rooms.holding(Demand(exclusive=True), 1, self._up))

    def search(self, job: Job, cap: Cap | None = None, among: IdSet | None = None) -> Search:
        ranks = self.allowed(job)
        if among is not None:
            ranks &= bits.from_idset(among)
        return Search(job.demand, self.rooms, ranks, cap)

    def allowed(self, job: Job) -> Bits:
        """The up ranks that satisfy the job's constraint, and on which it would end in time."""
        ranks = self._up & ~late if (late := self.overrun(job)) else self._up
        if (constraint := job.demand.constraint) == _ANYWHERE:
            return ranks
        if constraint not in self._allowed:
            if len(self._allowed) >= _MAX_CACHED:
                self._allowed.clear()
            self._allowed[constraint] = bits.from_idset(constraint.ranks_in(self._resources))
        return self._allowed[constraint] & ranks

    def overrun(self, job: Job) -> Bits:
        """The ranks on which the job would run into maintenance."""
        return self.outlook.overrun(self.now, job.duration_s)

    def carve(self, demand: Demand, spread: Spread, pick: Pick = lowest_ids) -> ResourceSet:
        """The placement that gives ids to these slots."""
        alike: dict[tuple[int, Share, int], list[int]] = {}
        for rank, slots in spread.items():
            # Equal ranks share a Shape object, whose identity is far cheaper than its hash.
            alike.setdefault((slots, self.on(rank), id(self._shapes[rank])), []).append(rank)
        parts = [
            (
                free if demand.exclusive else pick(demand, slots, free, self._shapes[at[0]]),
                IdSet(at),
            )
            for (slots, free, _), at in alike.items()
        ]
        nodes = self._resources.nodes.select(IdSet(spread))
        if len(parts) == 1:  # As most are, and far quicker than grouping.
            cores, gpus, memory_bytes = parts[0][0]
            memory = {memory_bytes: nodes.ranks} if memory_bytes else {}
            return ResourceSet(nodes, {_shape_of(cores, gpus): nodes.ranks}, memory)
        return ResourceSet(
            nodes,
            rankmap.group((_shape_of(share.cores, share.gpus), ranks) for share, ranks in parts),
            rankmap.group((share.memory_bytes, at) for share, at in parts if share.memory_bytes),
        )

    def on(self, rank: int) -> Share:
        """What is free on a rank, up or not."""
        return self._free.get(rank) or self._whole.get(rank, _NOTHING)

    def shape_of(self, rank: int) -> Shape:
        return self._shapes[rank]

    def held_by(self, job_id: int) -> dict[int, Share]:
        return self._held[job_id]

    def book(self, job_id: int, placement: ResourceSet) -> None:
        """Any placement can be booked, also one that is taken, down or unknown."""
        held = {rank: share for share, ranks in shares_in(placement) for rank in ranks}
        self._held[job_id] = held
        for rank, share in held.items():
            self._holders.setdefault(rank, {})[job_id] = share
            self._free[rank] = _less(self.on(rank), [share])
        self._index(held)

    def release(self, job_id: int) -> None:
        held = self._held.pop(job_id)
        for rank in held:
            del self._holders[rank][job_id]
        self._recount(held)

    def set_up(self, ranks: IdSet) -> None:
        self._up = bits.from_idset(ranks)
        self._could_fit.clear()

    def set_resources(self, resources: ResourceSet, changed: IdSet) -> None:
        """The ranks in `changed` were added, replaced or removed."""
        self._resources, part = resources, resources.select(changed)
        self._allowed.clear()
        self._could_fit.clear()
        for shape, ranks in part.shapes.items():
            self._shapes.update(dict.fromkeys(ranks, shape))
        capacity = {}
        for share, ranks in [*shares_in(part), (_NOTHING, changed - part.ranks)]:
            self._whole.update(dict.fromkeys(ranks, share))
            capacity.update(dict.fromkeys(ranks, share.room(idle=True)))
        self.capacity.update(capacity)
        self._recount(capacity)

    def _recount(self, ranks: Collection[int]) -> None:
        """Start from the holders: the end of a refused grant must not free another job's core."""
        for rank in ranks:
            if holders := self._holders.get(rank):
                self._free[rank] = _less(self._whole.get(rank, _NOTHING), holders.values())
            elif holders is not None:
                del self._holders[rank], self._free[rank]
        self._index(ranks)

    def _index(self, ranks: Collection[int]) -> None:
        free, capacity = self._free, self.capacity.of
        self.rooms.update(
            {r: free[r].room() if r in free else capacity.get(r, NO_ROOM) for r in ranks}
        )


def _less(whole: Share, parts: Iterable[Share]) -> Share:
    cores = gpus = memory_bytes = 0
    for part_cores, part_gpus, part_bytes in parts:
        cores |= part_cores
        gpus |= part_gpus
        memory_bytes += part_bytes
    return Share(
        whole.cores & ~cores, whole.gpus & ~gpus, max(whole.memory_bytes - memory_bytes, 0)
    )
