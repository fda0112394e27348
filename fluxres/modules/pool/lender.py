"""Plans what one pool borrows from its provider, and tells the resource module what it has."""

import asyncio
from collections.abc import Callable

from fluxres.broker.module import Module
from fluxres.modules.pool.desk import Desk
from fluxres.modules.pool.keeper import Keeper
from fluxres.modules.pool.loans import Plan, plan

_PUBLISH_AGAIN_S = 1.0


class Lender:
    def __init__(self, module: Module, desk: Desk, pool: str, on_items: Callable[[], None]) -> None:
        self.published: tuple[str, ...] | None = None  # The resource module's copy of `items`.
        self._module, self._desk, self._pool = module, desk, pool
        self._tasks = [module.spawn(self._run()), module.spawn(self._publish())]
        self._keeper = Keeper(module, desk, pool, on_items)

    @property
    def error(self) -> str:
        return self._keeper.error

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(loan.item for loan in self._keeper.loans if loan.stage == "ready")

    def _read_config(self) -> bool:
        """A pool that has left it keeps its last provider, to give back what it has."""
        for name, pool in self._module.broker.settings.site.pools.items():
            if name.lower() == self._pool and pool.provider:
                self._keeper.use(name, pool.provider)
                return True
        return False

    async def _run(self) -> None:
        desk, pool, keeper = self._desk, self._pool, self._keeper
        while True:
            if self._read_config() and (supply := desk.supplies.get(pool)) and supply.provided:
                held, wanted = desk.book.held[pool], desk.queue.wanted(pool, desk.supplies)
                keeper.follow(plan(keeper.loans, held, supply.drained, supply.size, wanted))
            else:
                keeper.follow(Plan(set(), False))
            await desk.changed.wait()

    async def _publish(self) -> None:
        while True:
            if self.published not in (None, items := self.items):
                request = {"pool": self._pool, "items": list(items)}
                try:
                    await self._module.caller.rpc("resource.supply", request)
                    self.published = items
                except OSError:
                    await asyncio.sleep(_PUBLISH_AGAIN_S)
            else:
                await self._desk.changed.wait()

    async def stop(self, is_last: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await self._keeper.stop(is_last)
