"""What a scheduler knows of jobs, and the decisions that it has not yet handed over."""

from typing import NamedTuple

from fluxres.model import ResourceSet
from fluxres.sched.freelist import FreeList
from fluxres.sched.queue import Queue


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


Decision = Grant | Annotation | Denial


class State:
    """A plugin and its driver share one of these. `schedules` is false if it only watches."""

    def __init__(self, *, schedules: bool) -> None:
        self.schedules = schedules
        self.queue, self.free = Queue(), FreeList()
        self.running: dict[int, ResourceSet] = {}
        self.decisions: list[Decision] = []
        self._annotations: dict[int, Annotation] = {}  # The latest of each waiting job.

    def annotate(self, annotation: Annotation) -> None:
        self._check_queued(annotation.id)
        if self._annotations.get(annotation.id) != annotation:
            self._annotations[annotation.id] = annotation
            self.decisions.append(annotation)

    def dequeue(self, job_id: int) -> None:
        self._check_queued(job_id)
        self.queue.remove(job_id)
        self._annotations.pop(job_id, None)

    def book(self, job_id: int, placement: ResourceSet) -> None:
        self.running[job_id] = placement
        self.free.book(job_id, placement)

    def _check_queued(self, job_id: int) -> None:
        if not self.queue.get(job_id):
            raise ValueError(f"job {job_id} is not waiting: take jobs from self.queue")
