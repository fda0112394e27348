"""What a scheduler knows of jobs, and the decisions that it has not yet handed over."""

import heapq
from typing import Literal, NamedTuple

from fluxres.model import ResourceSet
from fluxres.sched.freelist import FreeList
from fluxres.sched.queue import Job, Queue

Result = Literal["completed", "failed", "canceled", "timeout", "requeued"]


class Outcome(NamedTuple):
    """How one run of a job went. A job that was `requeued` waits again."""

    result: Result
    run_s: float


class Grant(NamedTuple):
    id: int
    placement: ResourceSet


class Annotation(NamedTuple):
    id: int
    reason: str
    t_estimate: float | None


class Denial(NamedTuple):
    id: int
    reason: str


class Preemption(NamedTuple):
    id: int


Decision = Grant | Annotation | Denial | Preemption


class State:
    """A plugin and its driver share one of these. `schedules` is false if it only watches."""

    def __init__(self, *, schedules: bool) -> None:
        self.schedules = schedules
        self.queue, self.free = Queue(), FreeList()
        self.running: dict[int, ResourceSet] = {}
        self.running_jobs: dict[int, Job] = {}
        self.preempted: set[int] = set()  # The running jobs whose end was asked for.
        self.decisions: list[Decision] = []
        self.timers: list[float] = []  # A heap, without repeats.
        self._timer_set: set[float] = set()
        self._annotations: dict[int, Annotation] = {}  # The latest of each waiting job.

    def annotate(self, annotation: Annotation) -> None:
        self._check_queued(annotation.id)
        if self._annotations.get(annotation.id) != annotation:
            self._annotations[annotation.id] = annotation
            self.decisions.append(annotation)

    def dequeue(self, job_id: int) -> Job:
        self._check_queued(job_id)
        self._annotations.pop(job_id, None)
        return self.queue.remove(job_id)

    def book(self, job: Job, placement: ResourceSet) -> None:
        self.running[job.id], self.running_jobs[job.id] = placement, job
        self.free.book(job.id, placement)

    def release(self, job_id: int) -> tuple[Job, ResourceSet]:
        self.free.release(job_id)
        self.preempted.discard(job_id)
        return self.running_jobs.pop(job_id), self.running.pop(job_id)

    def preempt(self, job_id: int) -> None:
        if (job := self.running_jobs.get(job_id)) is None:
            raise ValueError(f"job {job_id} is not running: take jobs from self.running_jobs")
        if not job.preemptible:
            raise ValueError(f"job {job_id} does not allow preemption: look at job.preemptible")
        if job_id not in self.preempted:
            self.preempted.add(job_id)
            self.decisions.append(Preemption(job_id))

    def add_timer(self, time: float) -> None:
        if time not in self._timer_set:
            self._timer_set.add(time)
            heapq.heappush(self.timers, time)

    def take_timers(self, now: float) -> bool:
        """Drop the timers that are due, and return whether there were any."""
        count = len(self.timers)
        while self.timers and self.timers[0] <= now:
            self._timer_set.remove(heapq.heappop(self.timers))
        return len(self.timers) < count

    def _check_queued(self, job_id: int) -> None:
        if not self.queue.get(job_id):
            raise ValueError(f"job {job_id} is not waiting: take jobs from self.queue")
