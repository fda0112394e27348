"""The pool module. Without pools it has no store, no timer and no stream."""

import os
from collections.abc import Callable

from fluxres.broker.module import Context, Module
from fluxres.modules.pool import provider
from fluxres.modules.pool.borrower import Call
from fluxres.modules.pool.jobs import JobRequests
from fluxres.modules.pool.leases import Leases
from fluxres.modules.pool.requests import Requests
from fluxres.modules.pool.state import POOL_LOG
from fluxres.modules.pool.supplies import Supplies
from fluxres.store.disk import Disk, FileDisk
from fluxres.store.eventlog import EventLog


class PoolModule(Module):
    def __init__(
        self,
        context: Context,
        open_disk: Callable[[str], Disk] = FileDisk,
        call_provider: Call = provider.call,
    ) -> None:
        super().__init__(context)
        disk, self._call = open_disk(os.path.join(context.statedir, POOL_LOG.file)), call_provider
        self._eventlog = EventLog(POOL_LOG, disk, context.clock.time, context.log)

    async def start(self) -> None:
        context = self.context
        await self._eventlog.open()
        self.spawn(self._eventlog.run())
        self.leases = Leases(self._eventlog, context.clock)
        self._granting = self.spawn(self.leases.run())
        self._supplies = Supplies(context, self.leases, self._call)
        context.serve(Requests(self.leases, self._supplies, context.clock))
        context.serve(JobRequests(self.leases, self._supplies))

    async def stop(self) -> None:
        self._granting.cancel()
        try:
            await self._supplies.stop(self.context.lifecycle.ends_instance)
        finally:
            await self._eventlog.close()
