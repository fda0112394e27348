"""First come, first served."""

from fluxres.sched.plugin import Scheduler


class Fcfs(Scheduler):
    """No job starts while one ahead of it waits."""

    def schedule(self) -> None:
        for job in self.queue.distinct():
            if not (placement := self.free.find(job)):
                return
            self.start(job, placement)
