"""Nodes that leave a job while it goes on: a child instance gives them back, or outlives them.

A `leave` event drops them from the run. Once they have none of the job's processes, or are offline,
the site's epilog runs there, and a `release` event frees them.
"""

import json
from functools import partial

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.broker.settling import until_settled
from fluxres.messages.nesting import GiveBack
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import decode_jobspec
from fluxres.model.nodes import name_ranks
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.modules.job_manager.scripts.cleanup import Cleanups
from fluxres.modules.job_manager.start import Runs

_WARNING = 2  # The severity of Flux's exception for a node that a job outlives.


class Shrinker:
    def __init__(
        self,
        context: Context,
        jobs: Jobs,
        blobs: Blobs,
        access: Access,
        inventory: Inventory,
        allocator: Allocator,
        runs: Runs,
        cleanups: Cleanups,
    ) -> None:
        self._context, self._jobs, self._blobs, self._access = context, jobs, blobs, access
        self._inventory, self._allocator, self._runs = inventory, allocator, runs
        self._cleanups = cleanups
        for job in jobs.running.values():
            if (attempt := job.attempts[-1]).left:
                self._begin_release(job, attempt, IdSet.parse(attempt.left))

    @rpc(GiveBack, guests=True)
    async def give_back(self, order: GiveBack, request: Request) -> None:
        job = await self._access.find_active(order.id, request)
        spec = decode_jobspec(json.loads(await self._blobs.read(job.submission.jobspec)))
        if not (spec.is_instance or job.submission.mode == ev.HELD):
            raise InputError(f"job {job.id} has tasks on its nodes: only an instance can shrink")
        if (attempt := job.running) is None or not attempt.has_started or job.ending:
            raise InputError(f"job {job.id} has not started, or is ending")
        granted = IdSet.parse(attempt.allocation.ranks)
        if foreign := order.ranks - granted:
            raise InputError(f"job {job.id} does not have {name_ranks(foreign)}")
        if granted.first in order.ranks:
            raise InputError(f"rank {granted.first} is job {job.id}'s first, which it must keep")
        self._jobs.check_writable()
        self._leave(job, attempt, order.ranks)
        while job.running is attempt and not order.ranks.isdisjoint(self._held_by(job)):
            await self._jobs.next_change(job)
        await self._jobs.settled()

    def outlives(self, job: Job, ranks: IdSet, note: str) -> bool:
        """Whether the job goes on without these ranks, which are lost. If so, they leave it."""
        attempt = job.attempts[-1]
        if not (new := ranks - IdSet.parse(attempt.left)):
            return True
        is_up = "uri" in (job.memo or {})  # Brokers that are still meeting would wait in vain.
        has_first = IdSet.parse(attempt.allocation.ranks).first in ranks
        if job.ending or has_first or not (job.submission.keeps_going and is_up):
            return False
        self._jobs.post(job, ev.JobException(ev.NODE_FAILURE, _WARNING, note))
        self._leave(job, attempt, new)
        return True

    def _leave(self, job: Job, attempt: Attempt, ranks: IdSet) -> None:
        if new := ranks - IdSet.parse(attempt.left):
            self._jobs.post(job, ev.Leave(str(new)))
            self._begin_release(job, attempt, new)

    def _held_by(self, job: Job) -> IdSet:
        return self._allocator.bookings.grants[job.id].ranks

    def _begin_release(self, job: Job, attempt: Attempt, ranks: IdSet) -> None:
        self._runs.abandon(job, ranks)
        if held := ranks & self._held_by(job):
            self._context.spawn(self._release(job, attempt, held))

    async def _release(self, job: Job, attempt: Attempt, ranks: IdSet) -> None:
        for rank in () if self._context.config.site.simulate else ranks:
            await until_settled(
                self._context.client,
                rank,
                may_ask=partial(self._runs.has_sent_orders, job),
                is_moot=partial(self._need_not_settle, job, attempt, rank),
            )
        if job.running is attempt:
            await self._cleanups.clean_early(job, ranks)
        if job.running is not attempt:  # Its end frees them.
            return
        rest = self._allocator.free_part(job.id, ranks, attempt.allocation)
        self._jobs.post(job, ev.Release(str(ranks), final=False), rest)

    def _need_not_settle(self, job: Job, attempt: Attempt, rank: int) -> bool:
        """A node that is offline kills what is left before it takes jobs again."""
        away = self._inventory.down_for("offline") | self._inventory.down_for("removed")
        return job.running is not attempt or rank in away
