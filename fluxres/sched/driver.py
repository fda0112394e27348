"""Passes news to a plugin and collects its decisions, for an instance and for the harness alike."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from fluxres.client.view import ResourceUpdate
from fluxres.model import IdSet, ResourceSet
from fluxres.model.pools import Supply
from fluxres.model.windows import Window
from fluxres.sched.queue import Job
from fluxres.sched.state import Decision, Outcome, Result, State
from fluxres.sched.windows import WindowIndex

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class Plugin(Protocol):
    """What a driver needs of a plugin. `Scheduler` is the base class that has and explains it."""

    eager: bool
    wants_graph: bool
    resources: ResourceSet
    up: IdSet
    complete: bool
    missing: IdSet
    maintenance: tuple[Window, ...]
    pools: Mapping[str, Supply]
    graph: "Graph | None"
    now: float

    @property
    def _sched_state(self) -> State: ...
    def schedule(self) -> None: ...
    def on_started(self, job_id: int, placement: ResourceSet) -> None: ...
    def on_ended(self, job_id: int, placement: ResourceSet) -> None: ...
    def on_finished(self, job: Job, outcome: Outcome) -> None: ...
    def on_added(self, resources: ResourceSet) -> None: ...
    def on_removed(self, ranks: IdSet) -> None: ...
    def on_up(self, ranks: IdSet) -> None: ...
    def on_down(self, ranks: IdSet, why: Mapping[str, IdSet]) -> None: ...


class Driver:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self._state = plugin, plugin._sched_state
        self.schedules = self._state.schedules

    def set_time(self, now: float) -> None:
        self.plugin.now = self._state.free.now = now

    def update(self, update: ResourceUpdate) -> None:
        plugin = self.plugin
        if self.schedules:
            if changed := update.added | update.removed:
                self._state.free.set_resources(update.resources, changed)
            self._state.free.set_up(update.up)
            if update.maintenance != plugin.maintenance:
                self._state.free.windows = WindowIndex(update.maintenance)
                self._state.queue.users_differ = bool(self._state.free.windows.users)
        plugin.maintenance, plugin.pools = update.maintenance, update.pools
        plugin.resources, plugin.up = update.resources, update.up
        plugin.complete, plugin.missing = update.complete, update.missing
        if update.removed:
            plugin.on_removed(update.removed)
        if update.added:
            plugin.on_added(update.resources.select(update.added))
        if down := update.went_down:
            plugin.on_down(down, {cause: r & down for cause, r in update.why.items() if r & down})
        if update.went_up:
            plugin.on_up(update.went_up)

    def adopt(self, job: Job, placement: ResourceSet) -> None:
        """Tell the plugin of a job that was running before the plugin started."""
        self._state.book(job, placement)
        self.plugin.on_started(job.id, placement)

    def submit(self, job: Job) -> None:
        """Queue a job. If its id is known already, the new job replaces the old."""
        self.cancel(job.id)
        self.free(job.id)
        self._state.queue.add(job)

    def cancel(self, job_id: int) -> bool:
        """Take a job out of the queue, and return whether it was waiting there."""
        if waiting := self._state.queue.get(job_id) is not None:
            self._state.dequeue(job_id)
        return waiting

    def prioritize(self, job_id: int, priority: int) -> None:
        if job := self._state.queue.get(job_id):
            self.submit(job._replace(priority=priority))

    def set_expiration(self, job_id: int, expiration: float) -> None:
        """To the plugin, the job ends and starts again with its new limit."""
        if (placement := self._state.running.get(job_id)) is not None:
            self._replace(job_id, placement._replace(expiration=expiration))

    def shrink(self, job_id: int, ranks: IdSet) -> None:
        """A job gives some ranks back. To the plugin, it ends and starts again on the others."""
        if (placement := self._state.running.get(job_id)) is not None:
            self._replace(job_id, placement.select(placement.ranks - ranks))

    def _replace(self, job_id: int, placement: ResourceSet) -> None:
        job = self._state.running_jobs[job_id]
        self.free(job_id)
        self.adopt(job, placement)

    def free(self, job_id: int, result: Result | None = None, t_end: float = 0.0) -> None:
        """`result` is None if the job did not run, as when its grant was refused."""
        if job_id in self._state.running:
            job, placement = self._state.release(job_id)
            self.plugin.on_ended(job_id, placement)
            if result:
                run_s = max((t_end or self.plugin.now) - placement.starttime, 0.0)
                self.plugin.on_finished(job, Outcome(result, run_s))

    def succeed(self, ended_id: int, job_id: int, starttime: float, expiration: float) -> None:
        """A job has completed, and the instance has given its placement to the next in line."""
        state = self._state
        placement = state.running[ended_id]._replace(starttime=starttime, expiration=expiration)
        self.free(ended_id, "completed", t_end=starttime)
        if job_id in state.running:  # It was started meanwhile, and that grant is void.
            self._replace(job_id, placement)
        else:
            self.adopt(state.dequeue(job_id), placement)

    def decide(self) -> list[Decision]:
        """Run one scheduling pass."""
        plugin, state = self.plugin, self._state
        state.free.recheck_at = math.inf
        is_woken = state.timers and state.take_timers(plugin.now)
        if (is_woken or state.queue) and (plugin.eager or plugin.complete):
            plugin.schedule()
        decisions, state.decisions = state.decisions, []
        return decisions

    @property
    def next_pass(self) -> float:
        """When to run another pass if no news comes: at the plugin's next timer, or for a window.

        A job that holds others up can come too close to a window to start, which lets the others
        go. That time is a whole second, so that many such jobs cost at most one pass a second.
        """
        until, timers = self._state.free.recheck_at, self._state.timers
        until = until if until == math.inf else math.floor(until) + 1
        return timers[0] if timers and timers[0] < until else until
