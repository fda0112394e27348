"""What the head of the queue will take, and so what later jobs may use meanwhile.

The head waits for a fixed set of running jobs. On its ranks, all other jobs together must leave
it room, so it can start once that set has ended, whatever was started since.
"""

import math
from collections.abc import Iterable
from itertools import chain

from fluxres.sched import bits
from fluxres.sched.bits import Bits
from fluxres.sched.freelist import FreeList, Share
from fluxres.sched.queue import Job
from fluxres.sched.rooms import NO_ROOM, Room, Rooms
from fluxres.sched.search import Cap, Search, usable_slots


class Reservation:
    def __init__(
        self, job: Job, free: FreeList, ranks: Bits, ends: Iterable[tuple[float, int]]
    ) -> None:
        """`ends` has the time and id of each running job, in the order they are expected to end.

        The job must fit on `ranks` once they all have.
        """
        self.job = job
        self.time = math.inf  # When the awaited jobs will have ended.
        self.overrun = free.overrun(job)  # The ranks that maintenance kept it from.
        self._free = free
        self._awaited: dict[int, None] = {}  # A set, in the order of their expected ends.
        candidates = Search(job.demand, free.rooms, ranks).candidates
        now = {rank: free.rooms.of[rank] for rank in bits.each(candidates)}
        spare = self._spare(self._look_ahead(ranks, now, ends), now)
        if self.time == math.inf:
            self._await_fewer(spare)
        self.cap = Cap(bits.from_ids(spare), Rooms())
        self.cap.rooms.update(spare)
        self.size = len(self._awaited) + len(spare)  # A measure of what it cost to make.

    @property
    def closed(self) -> Bits:
        """The ranks that maintenance will keep the job from, if it does wait until `time`."""
        if self.time == math.inf:
            return 0
        return self._free.outlook.overrun(self.time, self.job.duration_s)

    def _look_ahead(
        self, ranks: Bits, now: dict[int, Room], ends: Iterable[tuple[float, int]]
    ) -> dict[int, Room]:
        """Await jobs until the head fits. Returns the room then, on the ranks that gained some."""
        demand, free = self.job.demand, self._free
        allowed, then = bits.to_idset(ranks), dict[int, Room]()
        lacking = demand.slots - sum(usable_slots(demand, room) for room in now.values())
        for time, job_id in ends:
            self.time = time
            self._awaited[job_id] = None
            for rank, share in free.held_by(job_id).items():
                if rank in allowed:
                    before = then.get(rank) or free.rooms.of[rank]
                    after, whole = before.plus(share.room()), free.capacity.of[rank]
                    then[rank] = after = whole if after.cores >= whole.cores else after
                    lacking -= usable_slots(demand, after) - usable_slots(demand, before)
            if lacking <= 0:
                break
        return then

    def _spare(self, then: dict[int, Room], now: dict[int, Room]) -> dict[int, Room]:
        """Choose the head's ranks, busy ones first. Returns what it leaves of each."""
        demand = self.job.demand
        slot = Room(demand.cores, demand.gpus, demand.memory_bytes)
        spare, lacking = {}, demand.slots
        for rank, room in chain(
            then.items(), (item for item in now.items() if item[0] not in then)
        ):
            if slots := min(usable_slots(demand, room), lacking):
                spare[rank] = NO_ROOM if demand.exclusive else room.plus(slot, -slots)
                if not (lacking := lacking - slots):
                    break
        return spare

    def _await_fewer(self, spare: dict[int, Room]) -> None:
        """A job that may run for long, and fits beside the head, is charged to what is spare."""
        for job_id in reversed(list(self._awaited)):
            held = self._free.held_by(job_id)
            left = {r: spare[r].plus(share.room(), -1) for r, share in held.items() if r in spare}
            if all(min(room) >= 0 for room in left.values()):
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
        spare = self.cap.rooms
        spare.update(
            {r: spare.of[r].plus(share.room(), sign) for r, share in held.items() if r in spare.of}
        )
