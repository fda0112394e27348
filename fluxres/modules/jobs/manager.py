"""Moves jobs from the queue to their end. It owns the table, the ledger and the runners."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module
from fluxres.client.view import ResourceUpdate
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief
from fluxres.model.pools import environment_of, format_items
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.model.setops import intersection
from fluxres.modules.jobs import schedlink
from fluxres.modules.jobs.attachment import GRACE_S, Attachment
from fluxres.modules.jobs.casualties import RECOVERY_S, Casualties
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.joblog import JobLog
from fluxres.modules.jobs.ledger import Ledger, check_in_time
from fluxres.modules.jobs.output import ClientSink, FileSink
from fluxres.modules.jobs.poollink import PoolLink, waiting_reason
from fluxres.modules.jobs.reasons import Reasons
from fluxres.modules.jobs.runner import Runner
from fluxres.modules.jobs.schedlink import SchedLink
from fluxres.modules.jobs.table import DETACHED, HELD, Ending, Job
from fluxres.wire.message import Json

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 10.0
_MAX_NOTE_CHARS = 500


class Manager:
    def __init__(self, module: Module, path: str, changed: Changed) -> None:
        self._module = module
        self.log = JobLog(path, self._on_submit, changed)
        self.table, self.ledger = self.log.table, Ledger()
        self.inventory = Inventory(module.caller, self._on_resources)
        self.sched = SchedLink(module.broker, self.table, self._on_answer)
        self.runners: dict[int, Runner] = {}
        self.attachments: dict[int, Attachment] = {}
        self.pools = PoolLink(module, self.log, self.inventory, self.sched, self.end)
        self._casualties = Casualties(module, self.inventory, self.runners, self.end)
        self.job_ended = Changed()
        self._notes: dict[int, str] = {}  # What the scheduler says of queued jobs.
        self._refusals: dict[int, tuple[int, str]] = {}  # How many grants, and why the last.
        self._was_final = self._is_following = self._is_closed = False

    async def open(self) -> None:
        await self.log.open()
        self._writer = self._module.spawn(self.log.run())
        broker = self._module.broker
        # Clients outlive a reload of this module, and rank 0 of a system instance.
        may_return = broker.overlay.wiring.lasting or broker.overlay.members.online
        self._attach(self.table.active.values(), RECOVERY_S if may_return else 0)
        for job in self.table.running():
            self._start(job, again=True)
        self.pools.add(self.table.active.values())
        if self.table.active:
            self.follow_resources()
            self._casualties.take_up()

    async def close(self) -> None:
        self._is_closed = True  # Its timers must not end jobs that a successor has taken up.
        self.sched.close()
        self.log.finish()
        await asyncio.wait([self._writer])

    def follow_resources(self) -> None:
        """Not before it is needed, since it starts the probe."""
        if not self._is_following:
            self._is_following = True
            self._module.spawn(self.inventory.follow())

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

    def _on_answer(self, id_: int, kind: int, answer: Field) -> None:
        job = self.table.active.get(id_)
        grant = ResourceSet()
        try:
            if kind == schedlink.SUCCESS:
                grant = decode_r(answer.get("R").value)
                if job is None or job.awaits_lease:  # It was withdrawn while this was on its way.
                    self.sched.free(id_, grant)
                else:
                    self._accept(job, grant)
            elif job and kind == schedlink.ANNOTATE:
                note = answer.get("annotations").get("sched", {}).get("reason_pending", "")
                self._notes[id_] = brief(note.text(), _MAX_NOTE_CHARS)
            elif job and kind == schedlink.CANCEL and job.spec.pools:  # It had lost its lease.
                self.sched.enqueue([job])
            elif job:
                note = answer.get("note", "it gave no reason")
                text = f"the scheduler {self.sched.name} denied it: {note.text()}"
                self.end(job, Ending("failed", brief(text, _MAX_NOTE_CHARS)))
        except InputError as error:
            if job and kind != schedlink.ANNOTATE:
                self._refuse(job, grant, error)

    def _accept(self, job: Job, grant: ResourceSet) -> None:
        now, spec = self.inventory.now, job.spec
        if self.sched.is_stock and spec.demand.exclusive:  # Whole nodes come with their memory.
            grant = grant._replace(memory=now.resources.select(grant.ranks).memory)
        self.ledger.check(spec, grant, now.resources, now.why)
        start = time.time()
        check_in_time(grant.ranks, now.maintenance, start, spec.duration_s)
        ends = [spec.duration_s and start + spec.duration_s, now.resources.expiration]
        expiration = min(filter(None, ends), default=0.0)
        # Names, layout and properties come from the canonical set, whatever the scheduler wrote.
        whole = now.resources.select(grant.ranks)
        grant = intersection(whole, grant._replace(nodes=whole.nodes))._replace(
            memory=grant.memory,
            properties={name: r for name, r in whole.properties.items() if name[0] != "+"},
            starttime=start,
            expiration=expiration and max(expiration, start + 1e-6),
            nslots=spec.demand.slots,
            scheduling=None,
        )
        job.grant = grant
        self.log.record("alloc", encode_r(grant), id=job.id)
        self._start(job, again=False)

    def _refuse(self, job: Job, grant: ResourceSet, error: InputError) -> None:
        """Once may be a race with a drain. Twice is a fault, and is told on stderr."""
        count = self._refusals.get(job.id, (0, ""))[0] + 1
        text = f"refused what the scheduler {self.sched.name} granted ({brief(grant)}): {error}"
        self._refusals[job.id] = count, text
        if count <= 2:
            (self._module.log.warning if count == 1 else self._module.log.error)(
                "job %d: %s", job.id, text
            )
        self.sched.free(job.id, grant)
        delay_s = min(_FIRST_RETRY_S * 2 ** min(count - 1, 16), _LAST_RETRY_S)
        asyncio.get_running_loop().call_later(delay_s, self._ask_again, job)

    def _ask_again(self, job: Job) -> None:
        if job.grant is None and job.id in self.table.active:
            self.sched.enqueue([job])

    def _start(self, job: Job, *, again: bool) -> None:
        attachment = self.attachments.get(job.id)
        sink = ClientSink(attachment.news) if attachment and not job.spec.output else FileSink(job)
        runner = Runner(self._module, job, f"{self.log.epoch}.{job.id}", sink, self.end)
        self.runners[job.id] = runner
        self.ledger.book(runner.grant)
        self._module.spawn(self._run(runner, again))

    async def _run(self, runner: Runner, again: bool) -> None:
        job, settings = runner.job, self._module.broker.settings
        where = {"simulated": settings.site.simulate, "spread": settings.wiring is not None}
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
        self._notes.pop(job.id, None)
        self._refusals.pop(job.id, None)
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
                    or self._refusals.get(job.id, (0, ""))[1]
                    or reasons.lacking(job.spec.demand, job.spec.duration_s)
                    or self._notes.get(job.id)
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
