"""What the head of the queue will take, and so what later jobs may use meanwhile.

The head waits for a fixed set of running jobs, the awaited jobs. On the head's ranks, all other
jobs together may use only what the head leaves spare. So the head can start as soon as the awaited
jobs have ended, whatever has started since.
"""

import math
from collections.abc import Iterable
from itertools import chain

from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import Capacity, CapacityIndex
from fluxres.sched.freelist import FreeList, Holding
from fluxres.sched.queue import Job
from fluxres.sched.search import Limit, Search, usable_slots

_Group = tuple[Capacity, Bitset]  # Ranks, and what each of them has free.
_NO_SPARE = CapacityIndex()


class Reservation:
    def __init__(
        self, job: Job, free: FreeList, ranks: Bitset, ends: Iterable[tuple[float, int]]
    ) -> None:
        """`ends` has the expected end and the id of each running job, earliest first.

        The job must fit on `ranks` once all of those jobs have ended.
        """
        self.job = job
        self.time = math.inf  # When the awaited jobs will have ended.
        self.blocked = free.blocked(job)  # The ranks that windows rule out now.
        self._free = free
        self._awaited: dict[int, None] = {}  # A set, in the order of their expected ends.
        candidates = Search(job.demand, free.available, ranks & ~free.full).candidates
        now = list(free.available.groups(candidates))
        then = self._look_ahead(ranks, now, ends)
        closed, spare = self._choose(then, now)
        if self.time == math.inf:
            self._stop_awaiting_small_jobs(closed, spare)
        self.limit = Limit(closed, bitset.from_ids(spare), CapacityIndex() if spare else _NO_SPARE)
        if spare:
            self.limit.capacities.update(spare)
        self.ranks = closed | self.limit.ranks
        self.size = len(self._awaited) + len(now) + len(then)  # The work that it took to make this.

    @property
    def blocked_then(self) -> Bitset:
        """The ranks that windows will rule out if the job waits until `time`."""
        return self._free.blocked(self.job, self.time) if self.time < math.inf else 0

    def most_spare_cores(self) -> int:
        """No job with more cores than this fits beside the head."""
        free = self._free
        idle = self.limit.closed & free.available.idle & ~free.full
        spare = free.most_cores
        for capacity, ranks in free.total.groups(idle):
            spare -= capacity.cores * ranks.bit_count()
        return spare

    def _look_ahead(
        self, ranks: Bitset, now: list[_Group], ends: Iterable[tuple[float, int]]
    ) -> list[_Group]:
        """Await one running job after another, until the head fits.

        The result is what is free at that time of the ranks on which something has come free.
        """
        demand, free = self.job.demand, self._free
        emptied, shared = 0, dict[int, Capacity]()
        missing = demand.slots - sum(usable_slots(demand, c) * r.bit_count() for c, r in now)
        for time, job_id in ends:
            self.time = time
            self._awaited[job_id] = None
            full, _, parts = free.held_by(job_id)
            emptied |= (full := full & ranks)
            for capacity, equal in free.total.groups(full):
                missing -= usable_slots(demand, capacity) * equal.bit_count()
            for rank, share in parts.items():
                if ranks >> rank & 1:
                    before = shared.get(rank) or free.available.of(rank)
                    after, whole = before.plus(share.capacity()), free.total.of(rank)
                    shared[rank] = after = whole if after.cores >= whole.cores else after
                    missing -= usable_slots(demand, after) - usable_slots(demand, before)
            if missing <= 0:
                break
        return [*free.total.groups(emptied), *((c, 1 << rank) for rank, c in shared.items())]

    def _choose(self, then: list[_Group], now: list[_Group]) -> tuple[Bitset, dict[int, Capacity]]:
        """Choose the head's ranks, busy ones first.

        The result is the ranks that the head takes whole, and what it leaves of the others.
        """
        demand = self.job.demand
        slot = Capacity(demand.cores, demand.gpus, demand.memory_bytes)
        closed, seen, spare, missing = 0, 0, dict[int, Capacity](), demand.slots
        for capacity, ranks in chain(then, now):
            ranks, seen = ranks & ~seen, seen | ranks  # noqa: PLW2901
            most = usable_slots(demand, capacity)
            while ranks and (slots := min(most, missing)):
                ranks ^= (taken := bitset.lowest(ranks, missing // slots))  # noqa: PLW2901
                missing -= slots * taken.bit_count()
                if demand.exclusive or (capacity.idle and slots * demand.cores == capacity.cores):
                    closed |= taken
                else:
                    spare.update(dict.fromkeys(bitset.ids(taken), capacity.plus(slot, -slots)))
            if not missing:
                break
        return closed, spare

    def _stop_awaiting_small_jobs(self, closed: Bitset, spare: dict[int, Capacity]) -> None:
        """Do not wait for a job that fits beside the head, since that job may never end.

        What it holds is taken from the spare capacity instead.
        """
        ranks = closed | bitset.from_ids(spare)
        for job_id in reversed(list(self._awaited)):
            full, _, parts = self._free.held_by(job_id)
            if full & ranks or bitset.from_ids(parts) & closed:
                continue
            left = {r: spare[r].plus(s.capacity(), -1) for r, s in parts.items() if r in spare}
            if all(min(capacity) >= 0 for capacity in left.values()):
                spare.update(left)
                del self._awaited[job_id]

    def on_started(self, job_id: int, end: float, held: Holding) -> bool:
        """Returns whether the reservation still holds. A job ahead of the head may break it."""
        if end <= self.time < math.inf:
            self._awaited[job_id] = None
            return True
        self._adjust(held, -1)
        return not (held.full & self.ranks or bitset.from_ids(held.parts) & self.limit.closed)

    def on_ended(self, job_id: int, held: Holding) -> None:
        if job_id in self._awaited:
            del self._awaited[job_id]
        else:
            self._adjust(held, +1)

    def _adjust(self, held: Holding, sign: int) -> None:
        _, ranks, spare = self.limit
        if ranks:
            shares = [item for item in held.parts.items() if ranks >> item[0] & 1]
            spare.update({r: spare.of(r).plus(share.capacity(), sign) for r, share in shares})
