"""What the pools have. The resource module owns that, and this tells it what providers lend."""

import asyncio
import math

from fluxres.broker.module import Context
from fluxres.client.reconnect import Retry, reopening_async
from fluxres.model.pools import Supply
from fluxres.modules.pool.borrower import Borrower, Call
from fluxres.modules.pool.leases import Leases
from fluxres.modules.pool.loans import Plan, plan

_PAUSE_S = 1.0


class Supplies:
    def __init__(self, context: Context, leases: Leases, call: Call) -> None:
        self.known: dict[str, Supply] = {}  # As the resource module has them, by their spelling.
        self.borrowers: dict[str, Borrower] = {}  # By name in lower case.
        self._context, self._leases, self._call = context, leases, call
        self._published: dict[str, tuple[str, ...]] = {}  # Lent items that the resource module has.
        runs = self._plan, self._publish, self._follow, self._wake_on_reload
        self._tasks = [context.spawn(run()) for run in runs]
        for loan in leases.state.loans.values():
            self._borrower(loan.pool)

    async def stop(self, ends_instance: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(one.stop(ends_instance) for one in self.borrowers.values()))

    async def wait_until_known(self) -> None:
        """Wait until the resource module has told of every configured pool."""
        while self.known.keys() != self._context.config.site.pools.keys():
            await self._leases.changed.wait()

    def _borrower(self, pool: str) -> Borrower:
        if pool not in self.borrowers:
            borrower = Borrower(self._context, self._leases, pool, self._call, self._offer)
            self.borrowers[pool] = borrower
        return self.borrowers[pool]

    async def _follow(self) -> None:
        """An instance without pools opens no stream."""
        config, client = self._context.config, self._context.client
        while not config.site.pools:
            await config.reloaded.wait()
        retry = Retry(give_up_s=math.inf)
        async for response in reopening_async(lambda: client.stream("resource.pools"), retry):
            pools = response.json()["pools"]
            self.known = {name: Supply.from_json(pools[name]) for name in pools}
            self._offer()

    async def _wake_on_reload(self) -> None:
        while True:  # A reload may change a provider, and no supply.
            await self._context.config.reloaded.wait()
            self._leases.wake()

    def _offer(self) -> None:
        """A lent item counts once the resource module has it, which knows if it is drained."""
        supplies = {name.lower(): supply for name, supply in self.known.items()}
        for pool, supply in supplies.items():
            if supply.provided:
                self._published[pool] = supply.items or ()
                items = filter(set(self._published[pool]).__contains__, self._borrower(pool).items)
                supplies[pool] = supply._replace(items=tuple(items))
        self._leases.set_supplies(supplies)

    async def _plan(self) -> None:
        while True:
            for pool, borrower in self.borrowers.items():
                borrower.follow(self._plan_of(pool, borrower))
            await self._leases.changed.wait()

    def _plan_of(self, pool: str, borrower: Borrower) -> Plan:
        """A pool that has left the configuration keeps its last provider, to give items back."""
        leases, supply = self._leases, self._leases.supplies.get(pool)
        for name, configured in self._context.config.site.pools.items():
            if name.lower() == pool and configured.provider:
                borrower.name, borrower.provider = name, configured.provider
                if supply and supply.provided:
                    held, wanted = (
                        leases.state.held[pool],
                        leases.queue.wanted(pool, leases.supplies),
                    )
                    return plan(borrower.loans, held, supply.drained, supply.size, wanted)
        return Plan(set(), False)

    async def _publish(self) -> None:
        while True:
            stale = [p for p, items in self._published.items() if items != self.borrowers[p].items]
            for pool in stale:
                request = {"pool": pool, "items": list(items := self.borrowers[pool].items)}
                try:
                    await self._context.client.rpc("resource.supply", request)
                    self._published[pool] = items
                except OSError:
                    await asyncio.sleep(_PAUSE_S)
            if not stale:
                await self._leases.changed.wait()
