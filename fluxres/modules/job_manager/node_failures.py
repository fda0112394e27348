"""Ends the jobs that changes of resources have made impossible.

A running job fails when one of its ranks is lost, removed or put down. In a system instance, a
rank that is offline has some time to come back. A queued job fails when the instance no longer has
enough for it.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from fluxres.broker.context import Context
from fluxres.client.view import ResourceUpdate
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reattach import OfflineRanks
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.modules.job_manager.start import Runs
from fluxres.wire.message import Json

RECOVERY_S = 30.0  # After a restart, ranks and clients have this long to come back.


class NodeFailures:
    def __init__(
        self,
        context: Context,
        jobs: Jobs,
        inventory: Inventory,
        bookings: Bookings,
        runs: Runs,
        outlives: Callable[[Job, IdSet, str], bool],
    ) -> None:
        """`outlives` says whether a job goes on without some ranks, and then sees to that."""
        self._client, self._spawn, self._outlives = context.client, context.spawn, outlives
        self._jobs, self._inventory, self._bookings, self._runs = jobs, inventory, bookings, runs
        # The jobs from before a restart, until their ranks are up.
        self._recovering = set(jobs.running)
        self._offline_ranks = OfflineRanks(context, self._fail_jobs_on_lost_ranks)
        self._was_final = False
        inventory.listeners.append(self._on_resources)

    async def take_up(self, nodes: Nodes) -> None:
        """Judge the jobs that ran before a restart. `nodes` are the instance's ranks now."""
        for job, ranks in self._running_on(None):
            if nodes.select(ranks) != self._bookings.grants[job.id].nodes:
                self._lose(job, ranks, ": the hosts have changed")
        await asyncio.sleep(RECOVERY_S)
        self._recovering.clear()
        self._fail_jobs_on_lost_ranks()

    def _on_resources(self, update: ResourceUpdate) -> None:
        down_for = self._inventory.down_for
        has_more_offline = self._offline_ranks.update(down_for("offline"))
        if self._recovering:
            self._recovering &= {job.id for job, _ in self._running_on(down_for("offline"))}
        if update.went_down or update.removed or has_more_offline:
            self._fail_jobs_on_lost_ranks()
            if not update.went_down.isdisjoint(down_for("stopped")):
                self._spawn(self._fail_jobs_on_stopped_ranks(down_for("stopped")))
        has_changed = update.added or update.removed or self._inventory.lost
        if self._inventory.is_final and (has_changed or not self._was_final):
            self._spawn(self._fail_impossible_jobs())
        self._was_final = self._inventory.is_final

    def _fail_jobs_on_lost_ranks(self) -> None:
        for job, ranks in self._running_on(self._inventory.down_for("removed")):
            self._lose(job, ranks, " was removed")
        for job, ranks in self._running_on(self._inventory.down_for("offline")):
            self._judge_offline(job, ranks)

    def _judge_offline(self, job: Job, offline: IdSet) -> None:
        """A job that is ending anyway does not wait for a broker."""
        lost = offline if job.ending else offline & self._offline_ranks.overdue
        if lost and job.id not in self._recovering:
            self._lose(job, lost, " went offline")

    async def _fail_jobs_on_stopped_ranks(self, stopped: IdSet) -> None:
        if not any(self._running_on(stopped)):
            return
        attempts = {job.id: job.running for job, _ in self._running_on(stopped)}
        drains: dict[str, Json] = {}
        with contextlib.suppress(OSError):
            drains = (await self._client.rpc("resource.status"))["drain"]
        reasons = [(IdSet.parse(ranks), drain["reason"]) for ranks, drain in drains.items()]
        for job, ranks in self._running_on(stopped):
            if attempts.get(job.id) is job.running:
                why = next((f": {why}" for held, why in reasons if why and ranks.first in held), "")
                self._fail(job, ranks, f" was put down{why}")

    async def _fail_impossible_jobs(self) -> None:
        async for jobs in self._jobs.paced(list(self._jobs.active.values())):
            for job in jobs:
                self._fail_if_impossible(job)

    def review(self, job: Job) -> None:
        if job.running and job.ending and (offline := self._inventory.down_for("offline")):
            self._judge_offline(job, offline & self._bookings.grants[job.id].ranks)
        if job.attempts:  # A job that is requeued may have lost the only nodes that suit it.
            self._fail_if_impossible(job)

    def _fail_if_impossible(self, job: Job) -> None:
        can_tell = State.NEW < job.state <= State.SCHED and self._inventory.is_final
        if can_tell and (lack := self._inventory.lacking(job.submission.demand)):
            lifecycle.fail(self._jobs, job, "alloc", f"it can never run: {lack}")

    def _running_on(self, ranks: IdSet | None) -> Iterator[tuple[Job, IdSet]]:
        """Each job that runs on any of these ranks, with which. None stands for all."""
        for job in list(self._jobs.running.values()) if ranks is None or ranks else ():
            held = self._bookings.grants[job.id].ranks
            if shared := held if ranks is None else held & ranks:
                yield job, shared

    def _lose(self, job: Job, ranks: IdSet, what: str) -> None:
        self._fail(job, ranks, what)
        self._runs.abandon(job, ranks)

    def _fail(self, job: Job, ranks: IdSet, what: str) -> None:
        hosts = brief(self._bookings.grants[job.id].nodes.hosts_of(ranks).unique())
        note = f"{name_ranks(ranks)} ({hosts}){what}"
        if not self._outlives(job, ranks, note):
            lifecycle.fail(self._jobs, job, ev.NODE_FAILURE, note)
