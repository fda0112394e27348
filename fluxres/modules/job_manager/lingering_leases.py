"""Leases that outlast their jobs, because the tasks on a lost node are not known to be dead.

Such a lease ends when each of those nodes is back and has killed what was left, or when an admin
says that it may.
"""

import asyncio
import errno
from collections.abc import Sequence

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.broker.settling import until_settled
from fluxres.messages.jobs import ReleaseLease
from fluxres.messages.pool import job_of
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.leases import Leases
from fluxres.store.events import Record


class LingeringLeases:
    def __init__(self, context: Context, jobs: Jobs, leases: Leases) -> None:
        self._context, self._jobs, self._leases = context, jobs, leases
        self._waits: dict[str, asyncio.Task[None]] = {}  # By key.
        jobs.log.on_stored.append(self._on_stored)
        self._on_stored(())

    def _on_stored(self, _: Sequence[Record]) -> None:
        for key, ranks in self._jobs.settings.lingering.items():
            if key not in self._waits:
                self._waits[key] = self._context.spawn(self._await_death(key, IdSet.parse(ranks)))

    async def _await_death(self, key: str, ranks: IdSet) -> None:
        note = f"its tasks may still run on {name_ranks(ranks)}"
        self._leases.mark(
            key, f"{note}: if they are dead, run 'fluxres pool release {job_of(key)}'"
        )
        for rank in [0] if self._context.config.site.simulate else ranks:
            await until_settled(self._context.client, rank)
        self._end(key, None)

    def _end(self, key: str, userid: int | None) -> None:
        self._jobs.log.post(ev.LeaseEnd(key, userid))
        self._leases.release(key)
        if wait := self._waits.pop(key, None):
            wait.cancel()

    @rpc(ReleaseLease)
    async def release(self, release: ReleaseLease, request: Request) -> None:
        keys = [key for key in self._jobs.settings.lingering if job_of(key) == release.id]
        if not keys:
            is_active = release.id in self._jobs.active
            mend = "cancel the job to end its lease" if is_active else "see 'fluxres pool list -l'"
            raise OSError(errno.ENOENT, f"job {release.id} has left no lease behind: {mend}")
        self._jobs.check_writable()
        for key in keys:
            self._end(key, request.userid)
        await self._jobs.settled()

    def close(self) -> None:
        self._jobs.log.on_stored.remove(self._on_stored)
        for wait in self._waits.values():
            wait.cancel()
