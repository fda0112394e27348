"""The one way into a plugin, for the instance and the harness alike: news in, decisions out."""

import math

from fluxres.client.view import ResourceUpdate
from fluxres.model import ResourceSet
from fluxres.sched.outlook import Outlook
from fluxres.sched.plugin import Decision, Scheduler, schedules
from fluxres.sched.queue import Job


class Driver:
    def __init__(self, plugin: Scheduler) -> None:
        self.plugin = plugin

    def set_time(self, now: float) -> None:
        self.plugin.now = self.plugin.free.now = now

    def update(self, update: ResourceUpdate) -> None:
        plugin = self.plugin
        if schedules(type(plugin)):
            if changed := update.added | update.removed:
                plugin.free.set_resources(update.resources, changed)
            plugin.free.set_up(update.up)
            if update.maintenance != plugin.maintenance:
                plugin.free.outlook = Outlook(update.maintenance)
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

    def adopt(self, job_id: int, placement: ResourceSet) -> None:
        """This job was running before the plugin started."""
        self.plugin._book(job_id, placement)

    def submit(self, job: Job) -> None:
        """A job that comes again replaces what was known of it."""
        self.cancel(job.id)
        self.free(job.id)
        self.plugin.queue.add(job)

    def cancel(self, job_id: int) -> bool:
        """Whether the job was waiting."""
        if waiting := self.plugin.queue.get(job_id) is not None:
            self.plugin._dequeue(job_id)
        return waiting

    def prioritize(self, job_id: int, priority: int) -> None:
        if job := self.plugin.queue.get(job_id):
            self.submit(job._replace(priority=priority))

    def set_expiration(self, job_id: int, expiration: float) -> None:
        """To the plugin, the job ends and starts again with its new limit."""
        if (placement := self.plugin.running.get(job_id)) is not None:
            self.free(job_id)
            self.adopt(job_id, placement._replace(expiration=expiration))

    def free(self, job_id: int) -> None:
        if (placement := self.plugin.running.pop(job_id, None)) is not None:
            self.plugin.free.release(job_id)
            self.plugin.on_ended(job_id, placement)

    def decide(self) -> list[Decision]:
        """Run one scheduling pass."""
        plugin = self.plugin
        plugin.free.sure_until = math.inf
        if plugin.queue and (plugin.eager or plugin.complete):
            plugin.schedule()
        decisions = plugin._decisions.copy()
        plugin._decisions.clear()
        return decisions

    @property
    def next_pass(self) -> float:
        """When to decide again if no news comes: a job that holds others up may no longer fit.

        It is a whole second, so that many such jobs cost one pass a second at most.
        """
        until = self.plugin.free.sure_until
        return until if until == math.inf else math.floor(until) + 1
