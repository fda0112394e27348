"""Ends the running jobs whose ranks are lost, removed or put down."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping

from fluxres.broker.module import Module
from fluxres.client.view import ResourceUpdate
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.runner import Runner
from fluxres.modules.jobs.table import Ending, Job
from fluxres.wire.message import Json

RECOVERY_S = 30.0  # For ranks to come back, after a restart, before their jobs fail.


class Casualties:
    def __init__(
        self,
        module: Module,
        inventory: Inventory,
        runners: Mapping[int, Runner],
        end: Callable[[Job, Ending], None],
    ) -> None:
        self._module, self._inventory, self._runners, self._end = module, inventory, runners, end
        self._recovering: set[int] = set()  # Jobs that were taken up, until their ranks are back.

    def take_up(self) -> None:
        """The runners are those of an earlier jobs module."""
        broker = self._module.broker
        site = broker.settings.site
        nodes = site.nodes if site.simulate else Nodes.numbered(broker.overlay.hosts)
        self._recovering = set(self._runners)
        for runner in self._runners.values():
            if nodes.select(ranks := runner.grant.ranks) != runner.grant.nodes:
                self._fail(runner, ranks, ": the hosts have changed")
                runner.abandon(ranks)
        self._module.spawn(self._end_recovery())

    async def _end_recovery(self) -> None:
        await asyncio.sleep(RECOVERY_S)
        self._recovering.clear()
        self._end_jobs_on_lost_ranks()

    def on_resources(self, update: ResourceUpdate) -> None:
        down_for = self._inventory.down_for
        if self._recovering:
            self._recovering &= {r.job.id for r, _ in self._running_on(down_for("offline"))}
        if update.went_down or update.removed:
            self._end_jobs_on_lost_ranks()
            if not update.went_down.isdisjoint(down_for("stopped")):
                self._module.spawn(self._end_jobs_on_stopped_ranks(down_for("stopped")))

    def _end_jobs_on_lost_ranks(self) -> None:
        for runner, ranks in self._running_on(self._inventory.down_for("removed")):
            self._fail(runner, ranks, " was removed")
            runner.abandon(ranks)
        for runner, ranks in self._running_on(self._inventory.down_for("offline")):
            if runner.job.id not in self._recovering:
                self._fail(runner, ranks, " went offline")
                runner.abandon(ranks)

    async def _end_jobs_on_stopped_ranks(self, stopped: IdSet) -> None:
        victims, drains = list(self._running_on(stopped)), dict[str, Json]()
        with contextlib.suppress(OSError):
            drains = (await self._module.caller.rpc("resource.status"))["drain"] if victims else {}
        reasons = [(IdSet.parse(ranks), drain["reason"]) for ranks, drain in drains.items()]
        for runner, ranks in victims:
            why = next((f": {why}" for held, why in reasons if why and ranks.first in held), "")
            self._fail(runner, ranks, f" was put down{why}")

    def _running_on(self, ranks: IdSet) -> Iterator[tuple[Runner, IdSet]]:
        for runner in list(self._runners.values()) if ranks else ():
            if shared := runner.grant.ranks & ranks:
                yield runner, shared

    def _fail(self, runner: Runner, ranks: IdSet, what: str) -> None:
        hosts = brief(runner.grant.nodes.hosts_of(ranks).unique())
        self._end(runner.job, Ending("failed", f"{name_ranks(ranks)} ({hosts}){what}"))
