"""What the parts of the `Leader` share: opens the eventlog, and wires what writes to it."""

import asyncio
import errno
import os
import time
from collections.abc import Awaitable

from fluxres.broker.module import Request, rpc
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.modules.resource.agent import Agent
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.history import alive
from fluxres.modules.resource.reslog import Command, Observer, Reslog
from fluxres.modules.resource.sensing.lookout import Lookout
from fluxres.modules.resource.values.drains import ADMIN
from fluxres.modules.resource.values.restart import restart
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft
from fluxres.store.database import DAMAGED
from fluxres.store.store import Store
from fluxres.wire.message import Json

STORE_NAME = "resource.sqlite"

_JOBS_STORE_NAME = "jobs.sqlite"


class Keeper(Agent):
    async def start(self) -> None:
        await super().start()
        self._store = Store(os.path.join(self.broker.settings.statedir, STORE_NAME))
        self._reslog = await self._open_log()
        self._lookout = Lookout(self, self._reslog)
        self._writer = self.spawn(self._reslog.run())

    async def _open_log(self) -> Reslog:
        site, overlay, stored = self.site, self.broker.overlay, await self._store.open()
        given, lasting = site.merged.given, overlay.endpoints.is_system_instance
        roster = Roster(given, given, site.merged.sources, site.graph, self.broker.settings.size)
        roster = roster._replace(removed=given.ranks - (site.limit or given).ranks)
        is_reload = bool(overlay.members.online)  # Of this module: the other brokers are there.
        try:
            first, was_online = restart(
                stored,
                roster,
                site.excluded,
                os.getuid(),
                time.time(),
                lasting=lasting,
                is_reload=is_reload,
                renumber=self.broker.settings.renumber,
                last_alive=alive.last_sign(self.broker.settings.statedir),
                pools=site.supplies,
            )
            reslog = Reslog(self._store, stored.epoch, first, self._look)
            await reslog.begin()
        except BaseException as error:
            await self._store.close()
            if isinstance(error, LookupError | TypeError | ValueError):
                text = f"{self._store.path}: {error}. {DAMAGED}"
                raise OSError(errno.EIO, text) from None
            raise
        if absent := first.state.drains.absent:
            self.log.info("keeping %d drains of hosts that are not in this instance", len(absent))
        if lasting and not is_reload:
            overlay.members.expect(was_online - IdSet([0]), asyncio.get_running_loop().time())
        return reslog

    def _look(self) -> Observer:
        return self._lookout.look()

    async def stop(self) -> None:
        self._lookout.close()
        self._reslog.finish()
        await asyncio.wait([self._writer])
        await self._store.close()

    @property
    def stands_for(self) -> IdSet:
        return self._reslog.state.nodes.ranks if self.site.simulate else self._lookout.twins

    def _submit(
        self, request: Request, command: Command, ranks: IdSet = EMPTY
    ) -> Awaitable[Json] | Json:
        if request.get("dry_run", bool, False):
            return self._rehearse(command, ranks)
        return self._reslog.submit(command)

    def _rehearse(self, command: Command, ranks: IdSet = EMPTY) -> Json:
        """A dry run meets the same checks, in a draft that is thrown away."""
        state = self._reslog.state
        where = {"ranks": str(ranks), "nodelist": str(state.nodes.hosts_of(ranks))} if ranks else {}
        return command(Draft(state, time.time())) | where

    async def _allocated(self) -> ResourceSet:
        """What jobs hold. It raises EAGAIN if the job service cannot say."""
        try:
            return decode_r((await self.caller.rpc("job-manager.allocated"))["R"])
        except OSError as error:
            self._raise_unless_no_job_ran(error)
            return ResourceSet()

    async def _running_jobs(self, ranks: IdSet) -> list[Json]:
        """The rows of the jobs on `ranks`. It raises EAGAIN if the job service cannot say."""
        try:
            async with self.caller.stream("job-manager.list", {}) as pages:
                rows = [row async for page in pages for row in page.json()["jobs"]]
        except OSError as error:
            self._raise_unless_no_job_ran(error)
            return []
        return [row for row in rows if not ranks.isdisjoint(IdSet.parse(row["ranks"]))]

    def _raise_unless_no_job_ran(self, error: OSError) -> None:
        """Tasks run on while the jobs module is unloaded. It makes its store before the first."""
        why = describe(error)
        if error.errno == errno.ENOSYS:
            if not os.path.exists(os.path.join(self.broker.settings.statedir, _JOBS_STORE_NAME)):
                return
            why = "the jobs module is not running. Run 'fluxres module load jobs'"
        raise OSError(errno.EAGAIN, f"cannot tell which nodes have jobs: {why}") from None

    @rpc("sync")
    async def sync(self, request: Request | None = None) -> None:
        """Returns once all that rank 0 has seen so far is published, and stored if it can be."""
        await self._reslog.submit(lambda draft: {})

    def _targets(self, request: Request) -> IdSet:
        state, targets = self._reslog.state, request.get("targets", str)
        if not (ranks := state.targets.resolve(targets)):
            raise InputError("no targets: name ranks, such as 0-3, or hosts, such as n[0-3]")
        return ranks

    def _order(self, request: Request, ranks: IdSet = EMPTY) -> Order:
        order = Order(
            ranks,
            request.userid,
            request.get("reason", str, ""),
            request.get("mode", str, ""),
            request.get("source", str, ADMIN),
            request.get("by", str, ""),
            request.get("deadline", float, None),
            request.get("duration", float, None),
        )
        order.check()
        return order
