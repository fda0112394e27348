"""EASY backfilling, as Lifka (1995) and Mu'alem and Feitelson (2001) describe it."""

import math

from fluxres.sched.freelist import FreeList
from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job


class Easy(Scheduler):
    """Jobs start in the queue's order. Later ones pass the first that waits, but never delay it."""

    def schedule(self) -> None:
        head, plan = None, None
        for job in self.queue.distinct():
            if not self.free.fits(job):
                if not head and self.free.could_fit(job):
                    head = job
                continue
            if head:
                shadow_time, then = plan = plan or self.look_ahead(head)
                in_time = self.now + (job.duration_s or math.inf) <= shadow_time < math.inf
                if not (in_time or self.fits_beside(head, job, then)):
                    continue
            if placement := self.free.find(job):
                self.start(job, placement)

    def look_ahead(self, head: Job) -> tuple[float, FreeList]:
        """When the head will fit, if all jobs run to their limits, and what is free then."""
        then, shadow_time = self.free.copy(), self.now
        ends = [(p.expiration or math.inf, -p.starttime, id_) for id_, p in self.running.items()]
        for end, _, job_id in sorted(ends):
            if (end > shadow_time or end == math.inf) and then.fits(head):
                break
            then.release(job_id)
            shadow_time = end
        return shadow_time, then

    def fits_beside(self, head: Job, job: Job, then: FreeList) -> bool:
        """If the head still fits at its time with the job running, this books the job there."""
        if job.cores + head.cores > then.most_cores or not (placement := self.free.find(job)):
            return False
        then.book(job.id, placement)
        if not (fits := then.fits(head)):
            then.release(job.id)
        return fits
