"""What a queued job waits for. It is worked out when somebody asks."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice

from fluxres.messages.jobs import HOLD, Row
from fluxres.model.allocation import unallocated
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.model.pools import format_items
from fluxres.model.resources import ResourceSet
from fluxres.model.timestamp import format_time
from fluxres.model.windows import Window, overrun, ranks_in
from fluxres.modules.job_manager import depend
from fluxres.modules.job_manager.info.estimates import MAX_JOBS, estimates
from fluxres.modules.job_manager.info.rows import row_of
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.modules.job_manager.sched.alloc import Allocator, Annotation
from fluxres.modules.job_manager.start import Runs


class Reasons:
    """For one listing. Jobs with equal demands share one answer."""

    def __init__(
        self,
        jobs: Jobs,
        inventory: Inventory,
        allocator: Allocator,
        runs: Runs,
        holds: Sequence[Callable[[Job], Reason | None]],
        no_scheduler: Reason | None,
        now: float,
    ) -> None:
        """`no_scheduler` is what jobs wait for if no scheduler is ready.

        Each of `holds` says why its part keeps a job from the scheduler, if it does.
        """
        self._jobs, self._inventory, self._allocator, self._runs = jobs, inventory, allocator, runs
        self._holds, self._no_scheduler, self._now = holds, no_scheduler, now
        self._known: dict[tuple[Demand, float, int], Reason | None] = {}

    def row_of(self, job: Job, *, with_details: bool = True) -> Row:
        if job.is_in_prolog:
            return row_of(job, "waits for its prolog")
        if job.state is State.CLEANUP and str(job.id) in self._jobs.settings.cleanups:
            return row_of(job, "waits for its epilog")
        if job.state > State.SCHED:
            if (failure := self._jobs.log.failure) and self._runs.is_waiting_for_store(job):
                detail = f": {failure}" if with_details else ""
                return row_of(job, f"waits for the store before it starts{detail}")
            return row_of(job, self._absent_brokers(job))
        annotation = self._allocator.annotations.get(job.id, Annotation())
        reason, detail = self._held_back(job) or self._unscheduled(job, annotation)
        if with_details:
            reason += detail
            if job.lease:
                reason += f"; it holds {brief(format_items(job.lease.to_json()))}"
            if job.attempts:
                reason += f"; attempt {len(job.attempts)} ended: {job.attempts[-1].reason}"
        if len(job.dependencies) == 1 and job.urgency != HOLD:
            return row_of(job, reason, depend.begin_time(job))
        return row_of(job, reason, annotation.t_estimate or self._estimates.get(job.id))

    @cached_property
    def _estimates(self) -> dict[int, float]:
        oldest = islice(self._jobs.active.values(), len(self._jobs.running) + MAX_JOBS)
        waiting = filter(self._allocator.is_schedulable, oldest)
        return estimates(waiting, self._allocator.bookings.grants, self._up, self._now)

    def _absent_brokers(self, job: Job) -> str:
        """In a system instance, a job runs on for a time without its brokers."""
        offline, grant = (
            self._inventory.down_for("offline"),
            self._allocator.bookings.grants.get(job.id),
        )
        if not (offline and grant and (absent := offline & grant.ranks)):
            return ""
        return f"waits for the broker of {brief(grant.nodes.hosts_of(absent).unique())} to return"

    def _held_back(self, job: Job) -> Reason | None:
        """Why the scheduler is not asked about the job."""
        if job.urgency == HOLD:
            why = f", because {job.hold_note}" if job.hold_note else ""
            return Reason("is held", f"{why}: run 'fluxres job release {job.id}'")
        if job.dependencies:
            return Reason(depend.explain(job))
        return next(filter(None, (explain(job) for explain in self._holds)), None)

    def _unscheduled(self, job: Job, annotation: Annotation) -> Reason:
        if self._no_scheduler:
            return self._no_scheduler
        if fault := self._allocator.fault_with(job):
            return Reason("", fault)
        if lack := self._lacking(job.submission.demand, job.submission.duration_s, job.userid):
            return lack
        if annotation.reason:
            return Reason("", annotation.reason)
        if job is self._first:
            return Reason(f"waits for an answer of the scheduler {self._allocator.link.name}")
        return Reason("waits for its turn behind earlier jobs")

    @cached_property
    def _first(self) -> Job | None:
        return next(filter(self._allocator.is_schedulable, self._jobs.active.values()), None)

    @cached_property
    def _up(self) -> ResourceSet:
        return self._inventory.now.resources.select(self._inventory.now.up)

    @cached_property
    def _allocated(self) -> ResourceSet:
        return self._allocator.bookings.allocated(self._up)

    @cached_property
    def _idle(self) -> ResourceSet:
        return self._up.select(self._up.ranks - self._allocated.ranks)

    @cached_property
    def _free(self) -> ResourceSet:
        return unallocated(self._up, self._allocated)

    def _lacking(self, demand: Demand, duration_s: float, userid: int) -> Reason | None:
        """None if the demand could be met right now."""
        if (key := (demand, duration_s, userid)) not in self._known:
            self._known[key] = self._work_out(*key)
        return self._known[key]

    def _work_out(self, demand: Demand, duration_s: float, userid: int) -> Reason | None:
        now = self._inventory.now
        if lack := self._inventory.lacking(demand):
            if self._inventory.is_final:
                return Reason(f"waits for nodes that are excluded: {lack}")
            return Reason(f"waits for {name_ranks(now.missing)} to be discovered", f": {lack}")
        if lack := shortfall(demand, self._up, "up"):
            return Reason(f"waits for nodes that are down: {lack}")
        room = self._idle if demand.exclusive else self._free
        if not (room.ranks or demand.exclusive):
            return Reason("waits for resources: no core is free")
        if room.ranks and not demand.constraint.ranks_in(room):
            return Reason("waits for resources: the nodes that it may use are busy")
        if lack := shortfall(demand, room, "idle" if demand.exclusive else "free"):
            return Reason(f"waits for resources: {lack}")
        ahead = overrun(now.maintenance, self._now, duration_s, userid)
        if ahead and shortfall(demand, room.select(room.ranks - ranks_in(ahead))):
            window = next(w for w in ahead if not w.ranks.isdisjoint(room.ranks))
            return Reason(self._too_long(window))
        return None

    def _too_long(self, window: Window) -> str:
        if window.users and window.start <= self._now:
            return f"waits for nodes that are in {window.title} until {format_time(window.end)}"
        left = format_duration(int(max(window.start - self._now, 0)))
        return (
            f"it would run into {window.title} at {format_time(window.start)}: "
            f"only a job with a time limit (-t) under {left} can start there"
        )
