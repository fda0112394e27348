"""Moves jobs from the queue to their end. It owns the table, the ledger and the runners."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module
from fluxres.client.view import ResourceUpdate
from fluxres.model.errors import brief
from fluxres.model.pools import environment_of, format_items
from fluxres.model.rformat import encode_r
from fluxres.modules.jobs.answers import Answers
from fluxres.modules.jobs.attachment import GRACE_S, Attachment
from fluxres.modules.jobs.casualties import RECOVERY_S, Casualties
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.joblog import JobLog
from fluxres.modules.jobs.ledger import Ledger
from fluxres.modules.jobs.output import ClientSink, FileSink
from fluxres.modules.jobs.pause import Pause
from fluxres.modules.jobs.poollink import PoolLink, waiting_reason
from fluxres.modules.jobs.reasons import Reasons
from fluxres.modules.jobs.runner import Runner
from fluxres.modules.jobs.table import DETACHED, HELD, Ending, Job
from fluxres.wire.message import Json

_LAST_TASKS_S = 3.0  # The exec module sends SIGKILL after 2.


class Manager:
    def __init__(self, module: Module, path: str, changed: Changed, pause: Pause) -> None:
        self._module = module
        self.log = JobLog(path, self._on_submit, changed)
        self.table, self.ledger = self.log.table, Ledger()
        self.inventory = Inventory(module.caller, self._on_resources)
        self._answers = Answers(
            module, self.log, self.inventory, self.ledger, pause, start=self._start, end=self.end
        )
        self.sched = self._answers.sched
        self.runners: dict[int, Runner] = {}
        self.attachments: dict[int, Attachment] = {}
        self.pools = PoolLink(module, self.log, self.inventory, self.sched, self.end)
        self._casualties = Casualties(module, self.inventory, self.runners, self.end)
        self.job_ended = Changed()
        self._was_final = self._is_following = self._is_closed = False

    async def open(self) -> None:
        await self.log.open()
        self._writer = self._module.spawn(self.log.run())
        broker = self._module.broker
        # Clients outlive a reload of this module, and rank 0 of a system instance.
        may_return = broker.overlay.endpoints.is_system_instance or broker.overlay.members.online
        self._attach(self.table.active.values(), RECOVERY_S if may_return else 0)
        for job in self.table.running():
            self._start(job, again=True)
        self.pools.add(self.table.active.values())
        if self.table.active:
            self.follow_resources()
            self._casualties.take_up()

    async def close(self) -> None:
        self.sched.close()
        if self._module.broker.ends_instance:
            await self._end_borrowers()
        self._is_closed = True  # Its timers must not end jobs that a successor has taken up.
        self.log.finish()
        await asyncio.wait([self._writer])

    async def _end_borrowers(self) -> None:
        """Providers get their items back before the other ranks hear of the shutdown."""
        pools = self._module.broker.settings.site.pools
        lent = {name.lower() for name, pool in pools.items() if pool.provider}
        jobs = [r.job for r in self.runners.values() if lent & dict(r.job.spec.pools).keys()]
        for job in jobs:
            self.end(job, Ending("failed", "the instance shut down"))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_TASKS_S):
                while any(job.id in self.runners for job in jobs):
                    await self.job_ended.wait()

    def follow_resources(self) -> None:
        """Not before it is needed, since it starts the probe."""
        if not self._is_following:
            self._is_following = True
            self._module.spawn(self.inventory.follow())

    async def catch_up(self) -> None:
        """Wait until grants are checked against the resources as they are now."""
        if self._is_following:
            await self.inventory.catch_up()

    def _on_submit(self, jobs: list[Job]) -> None:
        self._attach(jobs, GRACE_S)
        self.pools.add(jobs)
        self.sched.enqueue(jobs)

    def _attach(self, jobs: Iterable[Job], patience_s: float) -> None:
        for job in jobs:
            if job.submission.mode != DETACHED:
                self.attachments[job.id] = Attachment(partial(self._desert, job), patience_s)

    def _desert(self, job: Job) -> None:
        """A job whose end nobody came for is forgotten too."""
        self.end(job, Ending("canceled", "the command that waited for it is gone"))
        if job.submission.mode == HELD and job.id in self.runners:
            self.runners[job.id].release(0)
        self.attachments.pop(job.id, None)

    def _tell_client(self, job: Job, news: Json) -> None:
        if attachment := self.attachments.get(job.id):
            attachment.news.put(news)

    def _start(self, job: Job, *, again: bool = False) -> None:
        attachment = self.attachments.get(job.id)
        sink = ClientSink(attachment.news) if attachment and not job.spec.output else FileSink(job)
        runner = Runner(self._module, job, f"{self.log.epoch}.{job.id}", sink, self.end)
        self.runners[job.id] = runner
        self.ledger.book(runner.grant)
        self._module.spawn(self._run(runner, again))

    async def _run(self, runner: Runner, again: bool) -> None:
        job, settings = runner.job, self._module.broker.settings
        where = {"simulated": settings.site.simulate, "spread": settings.endpoints is not None}
        await self.log.stored()  # Or a restart could run it a second time.
        await self.pools.heard_of(job)
        if job.id in self.attachments:
            lease = {"environment": environment_of(job.lease)} if job.lease else {}
            self._tell_client(job, {"R": encode_r(runner.grant)} | where | lease)
        await runner.run(again=again)
        del self.runners[job.id]
        self.ledger.release(runner.grant)
        self._finish(job, runner.status)
        self.sched.free(job.id, runner.grant)

    def end(self, job: Job, ending: Ending) -> None:
        """The first cause is the one that is kept."""
        if job.ending or job.id not in self.table.active or self._is_closed:
            return
        self.log.record("end", id=job.id, **ending._asdict())
        self._tell_client(job, {"ending": ending._asdict()})
        if runner := self.runners.get(job.id):
            runner.end()
        else:
            self.sched.cancel(job)
            self._finish(job, 0)

    def _finish(self, job: Job, status: int) -> None:
        state, reason = job.ending or ("failed" if status else "completed", _describe(status))
        status = status or int(state != "completed")
        lease: Json = {"lease": job.lease} if job.lease else {}  # For its row, after a restart too.
        self.log.record("finish", id=job.id, state=state, reason=reason, status=status, **lease)
        self.pools.remove(job)
        self._answers.forget(job)
        if attachment := self.attachments.get(job.id):
            attachment.news.put({"finish": self.table.ended[job.id]})
            attachment.news.close()
        self.job_ended.notify()

    def _on_resources(self, update: ResourceUpdate) -> None:
        inventory = self.inventory
        self._casualties.on_resources(update)
        self.pools.on_resources()
        if inventory.is_final and (update.added or update.removed or not self._was_final):
            for job in self.table.queued():
                if lack := inventory.lacking(job.spec.demand):
                    self.end(job, Ending("failed", f"it can never run: {lack}"))
        self._was_final = inventory.is_final

    def rows(self, jobs: Iterable[Job], no_scheduler: str, pools: Json | None) -> Iterator[Json]:
        """`no_scheduler` is what queued jobs wait for while no scheduler is ready."""
        reasons = None
        first = next((job for job in self.table.queued() if not job.awaits_lease), None)
        for job in jobs:
            row = job.row()
            if job.grant is None and self.pools.is_waiting(job):
                row["reason"] = waiting_reason(job.spec.pools, pools)
            elif job.grant is None:
                reasons = reasons or Reasons(self.inventory, self.ledger)
                row["reason"] = (
                    (not self.sched.is_ready and no_scheduler)
                    or self._answers.fault_with(job)
                    or reasons.lacking(job.spec.demand, job.spec.duration_s)
                    or self._answers.notes.get(job.id)
                    or (job is first and f"waits for an answer of the scheduler {self.sched.name}")
                    or "waits for its turn behind earlier jobs"
                )
                if job.lease:
                    row["reason"] += f"; it holds {brief(format_items(job.lease))}"
            elif self.log.failure and not self.runners[job.id].has_begun:
                row["reason"] = f"waits for the store before it starts: {self.log.failure}"
            yield row


def _describe(status: int) -> str:
    if status > 128:
        return f"exit status {status} (signal {status - 128})"
    return f"exit status {status}" if status else ""
