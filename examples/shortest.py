"""Shortest time limit first, until a job has waited too long."""

import math

from fluxres.sched import Scheduler


class Shortest(Scheduler):
    def __init__(self, max_wait_s=600):
        self.max_wait_s = max_wait_s

    def schedule(self):
        for job in sorted(self.queue, key=self.order):
            if placement := self.free.find(job):
                self.start(job, placement)
            elif self.is_overdue(job) and self.free.could_fit(job):
                self.annotate(job, "it has waited long, so nothing starts before it")
                return

    def order(self, job):
        return 0 if self.is_overdue(job) else job.duration_s or math.inf

    def is_overdue(self, job):
        return self.now - job.t_submit > self.max_wait_s
