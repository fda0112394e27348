"""The jobs module's view of the canonical set, and whether a demand can ever be met from it."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.broker.moduleclient import ModuleClient
from fluxres.client.view import ResourceUpdate, View
from fluxres.model.fit import shortfall
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.jobspec import Demand
from fluxres.model.resources import ResourceSet
from fluxres.model.windows import overrun, ranks_in
from fluxres.wire.message import Json

_REOPEN_S = 0.1
_PATIENCE_S = 5.0  # For the base set, before a job that may not fit is accepted after all.
_MAX_VERDICTS = 1024


class Inventory:
    def __init__(self, caller: ModuleClient, on_update: Callable[[ResourceUpdate], None]) -> None:
        self._caller, self._on_update = caller, on_update
        self._view, self._changed, self._heard = View(), Changed(), Changed()
        self._verdicts: dict[Demand, str] = {}
        self.now = self._view.last

    def down_for(self, cause: str) -> IdSet:
        return self.now.why.get(cause, EMPTY)

    @property
    def schedulable(self) -> ResourceSet:
        return self.now.resources.select(self.now.resources.ranks - self.down_for("excluded"))

    @property
    def is_final(self) -> bool:
        """Whether no rank that could take jobs is still unknown."""
        return self.now.complete and self.now.missing <= self.down_for("excluded")

    async def follow(self) -> None:
        """The streams are opened again whenever the resource module is reloaded."""
        while True:
            self._view.reopen()
            eager = not self.now.resources.ranks  # Or ranks that are probed again would vanish.
            try:
                async with asyncio.TaskGroup() as both:
                    both.create_task(
                        self._read("discover", {"eager": eager}, self._view.on_discover)
                    )
                    both.create_task(self._read("monitor", {}, self._view.on_monitor))
            except* OSError:
                pass
            await asyncio.sleep(_REOPEN_S)

    async def _read(
        self, method: str, request: Json, take: Callable[[Json], ResourceUpdate | None]
    ) -> None:
        async with self._caller.stream(f"resource.{method}", request) as responses:
            async for response in responses:
                if update := take(response.json()):
                    before, self.now = self.now, update
                    if update.resources is not before.resources or "excluded" in update.why:
                        self._verdicts = {}
                    self._changed.notify()
                    self._on_update(update)
                self._heard.notify()

    async def catch_up(self) -> None:
        """Wait until the view has every change of resources that has been made so far."""
        with contextlib.suppress(OSError):  # That includes the timeout.
            async with asyncio.timeout(_PATIENCE_S):
                latest = (await self._caller.rpc("resource.summary"))["inventory_seq"]
                while self._view.inventory_seq < latest:
                    await self._heard.wait()

    def lacking(self, demand: Demand) -> str:
        """What the known ranks lack for the demand, even if all were up and free."""
        if len(self._verdicts) >= _MAX_VERDICTS:
            self._verdicts = {}
        if demand not in self._verdicts:
            self._verdicts[demand] = shortfall(demand, self.schedulable)
        return self._verdicts[demand]

    def fits_up(self, demand: Demand, duration_s: float) -> bool:
        """Whether it could start now on the ranks that are up for so long, if they were free."""
        closing = ranks_in(overrun(self.now.maintenance, time.time(), duration_s))
        return not shortfall(demand, self.now.resources.select(self.now.up - closing))

    async def impossible(self, demand: Demand) -> str:
        """Why the demand can never be met. Empty if it can, or if that cannot be told yet."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while not self.now.complete and self.lacking(demand):
                    await self._changed.wait()
        return self.lacking(demand) if self.is_final else ""
