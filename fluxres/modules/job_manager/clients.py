"""An attached or held job needs its command. If the command goes away, the job is canceled."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from fluxres.broker.module import Request
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.held import HeldJobs
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs

GRACE_S = 3.0  # Time for a client to come back over a new link.


class Clients:
    def __init__(
        self,
        jobs: Jobs,
        held: HeldJobs,
        first_patience_s: float,
        broker_patience_s: Callable[[], float],
    ) -> None:
        """The commands of jobs from before a restart have `first_patience_s` to come back.

        One that was cut off, as by a restart of its own broker, has `broker_patience_s`.
        """
        self._jobs, self._held, self._broker_patience_s = jobs, held, broker_patience_s
        self._clients = Counter[int]()
        self._timers: dict[int, asyncio.TimerHandle] = {}
        for job in jobs.active.values():
            self._await_client(job, max(first_patience_s, broker_patience_s()))

    def review(self, job: Job) -> None:
        if job.state is not State.INACTIVE:
            self._await_client(job, None)
        elif timer := self._timers.pop(job.id, None):
            timer.cancel()

    def _await_client(self, job: Job, patience_s: float | None) -> None:
        """None is for a command that has yet to attach, and may be cut off on its way."""
        is_needed = job.submission.mode != ev.DETACHED and job.state is not State.INACTIVE
        if is_needed and not self._clients[job.id] and job.id not in self._timers:
            if patience_s is None:
                patience_s = max(GRACE_S, self._broker_patience_s())
            if patience_s:
                loop = asyncio.get_running_loop()
                self._timers[job.id] = loop.call_later(patience_s, self._cancel, job)
            else:
                self._cancel(job)

    def _cancel(self, job: Job) -> None:
        lifecycle.fail(self._jobs, job, ev.CANCEL, "the command that waited for it is gone")
        self._held.take_back(job)

    @contextlib.contextmanager
    def attached(self, job: Job, request: Request) -> Iterator[None]:
        self._clients[job.id] += 1
        if timer := self._timers.pop(job.id, None):
            timer.cancel()
        try:
            yield
        finally:
            self._clients[job.id] -= 1
            if not self._clients[job.id]:
                del self._clients[job.id]
                patience_s = self._broker_patience_s() if request.was_cut_off else 0.0
                self._await_client(job, max(GRACE_S, patience_s))

    def close(self) -> None:
        """No timer may end a job that the next job manager has taken up."""
        self._clients.update(self._jobs.active.keys())
        for timer in self._timers.values():
            timer.cancel()
