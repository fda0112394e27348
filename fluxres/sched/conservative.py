"""Conservative backfilling, as Mu'alem and Feitelson (2001) describe it."""

import math
from itertools import islice

from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job


class Conservative(Scheduler):
    """Each job is promised a start when it comes. It may move up if that delays no other job."""

    def __init__(self, depth: int = 200) -> None:
        """Only the first `depth` jobs have a promise, and may start."""
        if depth < 1:
            raise ValueError("depth must be 1 or more")
        self.depth = depth
        self.promised: dict[int, float] = {}

    def schedule(self) -> None:
        if any(window.users for window in self.maintenance):  # A profile leaves reserved ranks out.
            for job in self.queue.distinct():
                if placement := self.free.find(job, self.free.reserved_for(job)):
                    self.start(job, placement)
        while jobs := list(islice(filter(self.free.could_fit, self.queue), self.depth)):
            self.plan(jobs)
            if len(jobs) < self.depth or len(self.promised) == len(jobs):
                break
        self.wake_at(min((t for t in self.promised.values() if t > self.now), default=math.inf))

    def plan(self, jobs: list[Job]) -> None:
        profile, old = self.profile(), self.promised
        # A job has overrun, or a more urgent one has come: all are planned anew, in their order.
        kept = [job.id for job in jobs if old.get(job.id, -1) >= self.now]
        if kept != [job.id for job in jobs[: len(kept)]]:
            old, kept = {}, []
        for job in jobs[: len(kept)]:
            profile.reserve(job, old[job.id])

        self.promised, usable = {}, self.up
        for place, job in enumerate(jobs):
            if place < len(kept):
                profile.unreserve(job, old[job.id])
            profile.reserve(job, start := profile.earliest(job))
            if start == self.now and (placement := self.free.find(job, usable)):
                self.start(job, placement)
                continue
            self.promised[job.id] = start
            if start in (self.now, math.inf):  # The free cores are scattered, or have no end.
                usable -= self.free.ranks_for(job)
