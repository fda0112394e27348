"""First come, first served, but a more urgent job takes the place of jobs that allow it."""

from fluxres.sched import Scheduler


class Preempting(Scheduler):
    def schedule(self):
        for job in self.queue.distinct():
            if not (placement := self.free.find(job)):
                self.make_room(job)
                return
            self.start(job, placement)

    def make_room(self, job):
        what_if, victims = self.free.copy(), []
        for other in reversed(self.running_jobs.values()):  # The youngest loses least work.
            if other.preemptible and other.urgency < job.urgency:
                what_if.release(other.id)
                victims.append(other)
                if what_if.fits(job):
                    for victim in victims:
                        self.preempt(victim)
                    return
