"""The free list: which cores, GPUs and memory of each rank no job holds.

A rank whose cores all belong to one job is *full*. It is one bit in a set, so a job on a thousand
whole nodes costs as little as a job on one. Only ranks that are held in part have an entry each.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from fluxres.model import IdSet, ResourceSet, Shape, rankmap
from fluxres.model.constraint import Constraint
from fluxres.model.jobspec import Demand
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.inventory import Inventory
from fluxres.sched.queue import Job
from fluxres.sched.search import Layout, Limit, Search
from fluxres.sched.share import Pick, Share, lowest_ids, shape_of, shares_in, subtract
from fluxres.sched.windows import WindowIndex

_MAX_CACHED = 4096
_ANYWHERE = Constraint()


class Holding(NamedTuple):
    """What one job holds."""

    full: Bitset
    full_cores: int  # How many cores the full ranks have.
    parts: dict[int, Share]  # By rank, on the other ranks.


class FreeList:
    """docs/develop/scheduler.md lists what plugins may use. The rest is for this package."""

    def __init__(self) -> None:
        self.inventory = Inventory()
        self.total = self.inventory.capacities
        self.available = self.total.copy()  # How much is free of each rank that is not full.
        self.up: Bitset = 0
        self.full: Bitset = 0
        self._full_cores = 0
        # No job with more cores than this fits. It includes the free cores of ranks that are down.
        self.most_cores = 0
        self._free: dict[int, Share] = {}  # Only for the ranks that are held in part.
        self._holders: dict[int, dict[int, Share]] = {}  # The same ranks, then by job.
        self._held: dict[int, Holding] = {}
        self._could_fit: dict[tuple[Demand, Bitset], bool] = {}
        self.now, self.windows = 0.0, WindowIndex()
        # After this time, a window may be too close for a job for which `could_fit` said yes.
        self.recheck_at = math.inf

    def find(self, job: Job, among: IdSet | None = None) -> ResourceSet | None:
        """Find a placement on the lowest allowed ranks that have room, without booking it."""
        if job.cores > self.most_cores or not (search := self.search(job, among=among)).fits():
            return None
        return self.place(job.demand, search.fill([search.candidates]))

    def fits(self, job: Job) -> bool:
        """Whether `find` would give a placement."""
        return job.cores <= self.most_cores and self.search(job).fits()

    def could_fit(self, job: Job) -> bool:
        """Whether the job would fit on its allowed ranks if no other job ran."""
        if (fits := self._could_fit.get(key := (job.demand, self.blocked(job)))) is None:
            if len(self._could_fit) >= _MAX_CACHED:
                self._could_fit.clear()
            fits = self._could_fit[key] = Search(job.demand, self.total, self.allowed(job)).fits()
        if fits and self.windows:
            last_start = self.windows.against(job.userid).last_start(self.now, job.duration_s)
            self.recheck_at = min(self.recheck_at, last_start)
        return fits

    def ranks_for(self, job: Job) -> IdSet:
        """The ranks that the job may use, whether they have room or not."""
        return bitset.to_idset(self.allowed(job))

    def reserved_for(self, job: Job) -> IdSet:
        """The ranks that are reserved for the job's user now."""
        return bitset.to_idset(self.windows.reserved_for(job.userid, self.now))

    @property
    def idle(self) -> IdSet:
        """The up ranks that have no job."""
        return bitset.to_idset(self.available.idle & self.up & ~self.full)

    def copy(self) -> "FreeList":
        """A free list on which to try `book` and `release`. It is valid until the hook returns."""
        other = FreeList.__new__(FreeList)
        vars(other).update(vars(self))
        other.available, other._free = self.available.copy(), self._free.copy()
        other._holders, other._held = self._holders.copy(), self._held.copy()
        return other

    def search(self, job: Job, limit: Limit | None = None, among: IdSet | None = None) -> Search:
        ranks = self.allowed(job) & ~self.full
        if among is not None:
            ranks &= bitset.from_idset(among)
        if job.userid in self.windows.users:  # Its own reservation first, which others cannot use.
            own = ranks & self.windows.reserved_for(job.userid, self.now)
            if (search := Search(job.demand, self.available, own, limit)).fits():
                return search
        return Search(job.demand, self.available, ranks, limit)

    def allowed(self, job: Job) -> Bitset:
        """The up ranks that meet the job's constraint, and where it runs into no window."""
        ranks = self.up & ~late if (late := self.blocked(job)) else self.up
        if (constraint := job.demand.constraint) == _ANYWHERE:
            return ranks
        return self.inventory.meeting(constraint) & ranks

    def blocked(self, job: Job, start: float | None = None) -> Bitset:
        """The ranks on which the job would run into a window, if it started then or now."""
        if not self.windows:
            return 0
        windows = self.windows.against(job.userid)
        return windows.blocked(self.now if start is None else start, job.duration_s)

    def place(self, demand: Demand, layout: Layout, pick: Pick = lowest_ids) -> ResourceSet:
        """Choose the cores and GPUs for the slots on each rank, and return them as a placement."""
        ranks_with: dict[Share, Bitset] = {}
        every = 0
        for slots, ranks in layout:
            every |= ranks
            while ranks:
                kind = self.inventory.kind_of[rank := ranks.bit_length() - 1]
                if free := self._free.get(rank):
                    equal = 1 << rank
                else:
                    free, equal = kind.whole, ranks & kind.ranks
                share = free if demand.exclusive else pick(demand, slots, free, kind.shape)
                ranks_with[share] = ranks_with.get(share, 0) | equal
                ranks ^= equal  # noqa: PLW2901
        nodes = self.inventory.nodes(bitset.to_idset(every))
        if len(ranks_with) == 1:  # The usual case, which is far quicker without grouping.
            memory = {share.memory_bytes: nodes.ranks} if share.memory_bytes else {}
            return ResourceSet(nodes, {shape_of(share.cores, share.gpus): nodes.ranks}, memory)
        parts = [(share, bitset.to_idset(ranks)) for share, ranks in ranks_with.items()]
        return ResourceSet(
            nodes,
            rankmap.group((shape_of(share.cores, share.gpus), ranks) for share, ranks in parts),
            rankmap.group((share.memory_bytes, at) for share, at in parts if share.memory_bytes),
        )

    def free_on(self, rank: int) -> Share:
        """What is free on a rank that is not full, whether the rank is up or not."""
        return self._free.get(rank) or self.inventory.whole(rank)

    def shape_of(self, rank: int) -> Shape:
        return self.inventory.kind_of[rank].shape

    def held_by(self, job_id: int) -> Holding:
        return self._held[job_id]

    def book(self, job_id: int, placement: ResourceSet) -> None:
        """Mark a placement as held. This works even if its ranks are taken, down or unknown."""
        full, cores, parts = 0, 0, dict[int, Share]()
        for share, ids in shares_in(placement):
            if taken := (ranks := bitset.from_idset(ids)) & self.full:
                self._hold_in_parts(taken)
            if whole := ranks & self.inventory.ranks_with_cores.get(share.cores, 0):
                full |= (whole := whole & self.available.idle)
                cores += whole.bit_count() * share.cores.bit_count()
            if (rest := ranks ^ whole) & (rest - 1):
                parts.update(dict.fromkeys(bitset.ids(rest), share))
            elif rest:
                parts[rest.bit_length() - 1] = share
        self._held[job_id] = Holding(full, cores, parts)
        self.full, self._full_cores = self.full | full, self._full_cores + cores
        self.most_cores -= cores
        if parts:
            self._book_parts(job_id, parts)

    def _book_parts(self, job_id: int, parts: dict[int, Share]) -> None:
        for rank, share in parts.items():
            # A copy of the free list shares these dicts, so they are replaced and never changed.
            self._holders[rank] = self._holders.get(rank, {}) | {job_id: share}
            self._free[rank] = subtract(self.free_on(rank), [share])
        self._index(parts)

    def release(self, job_id: int) -> None:
        full, cores, parts = self._held.pop(job_id)
        self.full, self._full_cores = self.full ^ full, self._full_cores - cores
        self.most_cores += cores
        if parts:
            for rank in parts:
                self._holders[rank] = holders = self._holders[rank].copy()
                del holders[job_id]
            self._recount(parts)

    def _hold_in_parts(self, ranks: Bitset) -> None:
        """Give full ranks an entry each, because they change or a second job has booked them."""
        for job_id, (full, cores, parts) in self._held.items():
            if moved := full & ranks:
                more = {rank: self.inventory.whole(rank) for rank in bitset.ids(moved)}
                count = self.total.sum_of(moved).cores
                self._held[job_id] = Holding(full ^ moved, cores - count, parts | more)
                self.full, self._full_cores = self.full ^ moved, self._full_cores - count
                self._book_parts(job_id, more)

    def set_up(self, ranks: IdSet) -> None:
        self.up = bitset.from_idset(ranks)
        self._could_fit.clear()

    def set_resources(self, resources: ResourceSet, changed: IdSet) -> None:
        """Take a new resource set. The ranks in `changed` were added, replaced or removed."""
        if taken := self.full & bitset.from_idset(changed):
            self._hold_in_parts(taken)
        self._could_fit.clear()
        self.inventory.update(resources, changed)
        self.available = self.total.copy()
        self._recount(list(self._holders))

    def _recount(self, ranks: Collection[int]) -> None:
        """Work out what is free on some ranks from the jobs that hold parts of them.

        A refused grant may overlap another job, so just adding back what an ended job held could
        free that other job's cores.
        """
        for rank in ranks:
            if holders := self._holders[rank]:
                self._free[rank] = subtract(self.inventory.whole(rank), holders.values())
            else:
                del self._holders[rank], self._free[rank]
        self._index(ranks)

    def _index(self, ranks: Collection[int]) -> None:
        free, total = self._free, self.total
        if len(ranks) == 1:  # The usual case, which is quicker without grouping.
            (rank,) = ranks
            self.available.set(rank, free[rank].capacity() if rank in free else total.of(rank))
        else:
            capacities = {r: free[r].capacity() if r in free else total.of(r) for r in ranks}
            self.available.update(capacities)
        self.most_cores = self.available.core_count - self._full_cores
