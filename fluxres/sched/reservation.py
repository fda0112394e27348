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
from fluxres.sched.capacity import NO_CAPACITY, Capacity, CapacityIndex
from fluxres.sched.freelist import FreeList, Share
from fluxres.sched.queue import Job
from fluxres.sched.search import Limit, Search, usable_slots


class Reservation:
    def __init__(
        self, job: Job, free: FreeList, ranks: Bitset, ends: Iterable[tuple[float, int]]
    ) -> None:
        """`ends` has the expected end and the id of each running job, earliest first.

        The job must fit on `ranks` once all of those jobs have ended.
        """
        self.job = job
        self.time = math.inf  # When the awaited jobs will have ended.
        self.blocked = free.blocked(job)  # The ranks that maintenance rules out now.
        self._free = free
        self._awaited: dict[int, None] = {}  # A set, in the order of their expected ends.
        candidates = Search(job.demand, free.available, ranks).candidates
        now = {rank: free.available.of[rank] for rank in bitset.ids(candidates)}
        spare = self._spare(self._look_ahead(ranks, now, ends), now)
        if self.time == math.inf:
            self._stop_awaiting_small_jobs(spare)
        self.limit = Limit(bitset.from_ids(spare), CapacityIndex())
        self.limit.capacities.update(spare)
        self.size = len(self._awaited) + len(spare)  # How much work it took to make this.

    @property
    def blocked_then(self) -> Bitset:
        """The ranks that maintenance will rule out if the job waits until `time`."""
        if self.time == math.inf:
            return 0
        return self._free.maintenance.blocked(self.time, self.job.duration_s)

    def _look_ahead(
        self, ranks: Bitset, now: dict[int, Capacity], ends: Iterable[tuple[float, int]]
    ) -> dict[int, Capacity]:
        """Await one running job after another, until the head fits.

        The result is the capacity at that time of each rank on which something has come free.
        """
        demand, free = self.job.demand, self._free
        allowed, then = bitset.to_idset(ranks), dict[int, Capacity]()
        missing = demand.slots - sum(usable_slots(demand, capacity) for capacity in now.values())
        for time, job_id in ends:
            self.time = time
            self._awaited[job_id] = None
            for rank, share in free.held_by(job_id).items():
                if rank in allowed:
                    before = then.get(rank) or free.available.of[rank]
                    after, whole = before.plus(share.capacity()), free.total.of[rank]
                    then[rank] = after = whole if after.cores >= whole.cores else after
                    missing -= usable_slots(demand, after) - usable_slots(demand, before)
            if missing <= 0:
                break
        return then

    def _spare(self, then: dict[int, Capacity], now: dict[int, Capacity]) -> dict[int, Capacity]:
        """Choose the head's ranks, busy ones first, and return what the head leaves of each."""
        demand = self.job.demand
        slot = Capacity(demand.cores, demand.gpus, demand.memory_bytes)
        spare, missing = {}, demand.slots
        unchanged = (item for item in now.items() if item[0] not in then)
        for rank, capacity in chain(then.items(), unchanged):
            if slots := min(usable_slots(demand, capacity), missing):
                spare[rank] = NO_CAPACITY if demand.exclusive else capacity.plus(slot, -slots)
                if not (missing := missing - slots):
                    break
        return spare

    def _stop_awaiting_small_jobs(self, spare: dict[int, Capacity]) -> None:
        """Do not wait for a job that fits beside the head, since that job may never end.

        What it holds is taken from the spare capacity instead.
        """
        for job_id in reversed(list(self._awaited)):
            held = self._free.held_by(job_id)
            left = {
                r: spare[r].plus(share.capacity(), -1) for r, share in held.items() if r in spare
            }
            if all(min(capacity) >= 0 for capacity in left.values()):
                spare.update(left)
                del self._awaited[job_id]

    def on_started(self, job_id: int, end: float, held: dict[int, Share]) -> None:
        if end <= self.time < math.inf:
            self._awaited[job_id] = None
        else:
            self._adjust(held, -1)

    def on_ended(self, job_id: int, held: dict[int, Share]) -> None:
        if job_id in self._awaited:
            del self._awaited[job_id]
        else:
            self._adjust(held, +1)

    def _adjust(self, held: dict[int, Share], sign: int) -> None:
        spare = self.limit.capacities
        spare.update(
            {
                r: spare.of[r].plus(share.capacity(), sign)
                for r, share in held.items()
                if r in spare.of
            }
        )
