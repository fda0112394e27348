"""Requeues running jobs at the scheduler's request, if they allow it."""

from fluxres.broker.module import rpc
from fluxres.messages.sched import Preempt
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.link import SchedLink


class Preemption:
    def __init__(self, jobs: Jobs, link: SchedLink) -> None:
        self._jobs, self._link = jobs, link

    @rpc(Preempt)
    def preempt(self, request: Preempt) -> None:
        for job in filter(None, map(self._jobs.running.get, request.ids)):
            if job.submission.requeue and job.submission.mode != ev.HELD:
                note = f"preempted by the scheduler {self._link.name}"
                lifecycle.fail(self._jobs, job, ev.REQUEUE, note)
