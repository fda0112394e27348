"""The job manager's view of the instance's resources, and whether a demand can ever be met."""

import asyncio
import contextlib
import errno
import math
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.broker.context import Context
from fluxres.client.reconnect import Retry
from fluxres.client.view import ResourceUpdate, View
from fluxres.model.fit import shortfall
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.jobspec import Demand
from fluxres.model.resources import ResourceSet
from fluxres.modules.job_manager.events import Submission
from fluxres.wire.message import Json

_PATIENCE_S = 5.0  # For the base set, before a job that may not fit is accepted after all.
_MAX_VERDICTS = 1024


class Inventory:
    def __init__(self, context: Context) -> None:
        self._client, self._spawn = context.client, context.spawn
        self._view, self._heard = View(), Changed()
        self._verdicts: dict[Demand, str] = {}
        self._is_following = False
        self._is_child, self._tree = context.config.settings.parent is not None, context.tree
        self.lost = EMPTY  # In a child instance, a rank that goes offline never comes back.
        self.now = self._view.last
        self.listeners: list[Callable[[ResourceUpdate], None]] = []

    def down_for(self, cause: str) -> IdSet:
        return self.now.why.get(cause, EMPTY)

    @property
    def schedulable(self) -> ResourceSet:
        resources = self.now.resources
        return resources.select(resources.ranks - self.down_for("excluded") - self.lost)

    @property
    def is_final(self) -> bool:
        """Whether every rank that could take jobs is known."""
        return self.now.complete and self.now.missing <= self.down_for("excluded")

    def follow(self) -> None:
        """Call this only when resources are needed, since it starts the probe of the hardware."""
        if not self._is_following:
            self._is_following = True
            self._spawn(self._follow())

    async def _follow(self) -> None:
        """Both streams are opened again whenever the resource module is reloaded."""
        retry = Retry(give_up_s=math.inf)
        while True:
            self._view.reopen()
            eager = not self.now.resources.ranks  # Or ranks that are probed again would vanish.
            readers = [
                asyncio.create_task(
                    self._read("discover", {"eager": eager}, self._view.on_discover)
                ),
                asyncio.create_task(self._read("monitor", {}, self._view.on_monitor)),
            ]
            try:
                async with retry:
                    await asyncio.gather(*readers)
                    return
            finally:
                for reader in readers:
                    reader.cancel()

    async def _read(
        self, method: str, request: Json, take: Callable[[Json], ResourceUpdate | None]
    ) -> None:
        async with self._client.stream(f"resource.{method}", request) as responses:
            async for response in responses:
                if update := take(response.json()):
                    before, self.now = self.now, update
                    was_excluded = before.why.get("excluded", EMPTY)
                    was_lost = self.lost
                    if self._is_child and self._tree.has_quorum:
                        self.lost = self.down_for("offline") - self._tree.online
                    if (
                        update.resources is not before.resources
                        or self.lost != was_lost
                        or self.down_for("excluded") != was_excluded
                    ):
                        self._verdicts = {}
                    for listener in self.listeners:
                        listener(update)
                self._heard.notify()

    async def catch_up(self) -> None:
        """Wait until the view has every change of resources that has been made so far."""
        if not self._is_following:
            return
        with contextlib.suppress(OSError):  # That includes the timeout.
            async with asyncio.timeout(_PATIENCE_S):
                latest = (await self._client.rpc("resource.summary"))["inventory_seq"]
                while self._view.inventory_seq < latest:
                    await self._heard.wait()

    def lacking(self, demand: Demand) -> str:
        """What the known ranks lack for the demand, even if all were up and free."""
        if len(self._verdicts) >= _MAX_VERDICTS:
            self._verdicts = {}
        if (verdict := self._verdicts.get(demand)) is None:
            verdict = self._verdicts[demand] = shortfall(demand, self.schedulable)
        return verdict

    async def check_feasible(self, submission: Submission) -> None:
        """Refuse a job that can never run. One passes if that cannot be told yet."""
        self.follow()
        if not self.now.complete:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_S):
                    while not self.now.complete and self.lacking(submission.demand):
                        await self._heard.wait()
        if self.is_final and (lack := self.lacking(submission.demand)):
            raise OSError(errno.EOVERFLOW, f"the job can never run: {lack}")
