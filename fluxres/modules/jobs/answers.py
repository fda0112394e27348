"""Takes the scheduler's answers. A grant is checked, and made the job's or given back."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from fluxres.broker.module import Module
from fluxres.client.view import ResourceUpdate
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.model.setops import intersection
from fluxres.modules.jobs import schedlink
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.joblog import JobLog
from fluxres.modules.jobs.ledger import Ledger, check_in_time, check_no_excess
from fluxres.modules.jobs.pause import Pause
from fluxres.modules.jobs.schedlink import SchedLink
from fluxres.modules.jobs.table import Ending, Job

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 10.0
_MAX_NOTE_CHARS = 500


class _Refusals(NamedTuple):
    total: int = 0
    text: str = ""  # Of the last one.
    state: ResourceUpdate | None = None  # What the last one was judged by.
    is_told: bool = False


class Answers:
    def __init__(
        self,
        module: Module,
        log: JobLog,
        inventory: Inventory,
        ledger: Ledger,
        pause: Pause,
        *,
        start: Callable[[Job], None],
        end: Callable[[Job, Ending], None],
    ) -> None:
        self._module, self._log, self._inventory, self._ledger = module, log, inventory, ledger
        self._start, self._end = start, end
        self.sched = SchedLink(module.broker, log.table, pause, self._hear)
        self.notes: dict[int, str] = {}  # What the scheduler says of queued jobs.
        self._refusals: dict[int, _Refusals] = {}

    def fault_with(self, job: Job) -> str:
        """Empty after a mere race, which must not hide what the job waits for."""
        refusals = self._refusals.get(job.id, _Refusals())
        return refusals.text if refusals.is_told else ""

    def forget(self, job: Job) -> None:
        self.notes.pop(job.id, None)
        self._refusals.pop(job.id, None)

    def _hear(self, id_: int, kind: int, answer: Field) -> None:
        job = self._log.table.active.get(id_)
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
                self.notes[id_] = brief(note.text(), _MAX_NOTE_CHARS)
            elif job and kind == schedlink.CANCEL and job.spec.pools:  # It had lost its lease.
                self.sched.enqueue([job])
            elif job:
                note = answer.get("note", "it gave no reason")
                text = f"the scheduler {self.sched.name} denied it: {note.text()}"
                self._end(job, Ending("failed", brief(text, _MAX_NOTE_CHARS)))
        except InputError as error:
            if job and kind != schedlink.ANNOTATE:
                self._refuse(job, grant, error)

    def _accept(self, job: Job, grant: ResourceSet) -> None:
        now, spec = self._inventory.now, job.spec
        if self.sched.is_stock and spec.demand.exclusive:  # Whole nodes come with their memory.
            grant = grant._replace(memory=now.resources.select(grant.ranks).memory)
        self._ledger.check(spec, grant, now.resources, now.why)
        if not self.sched.is_stock:  # Fluxion's node-exclusive policies round up to whole nodes.
            check_no_excess(spec.demand, grant)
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
        self._log.record("alloc", encode_r(grant), id=job.id)
        self._start(job)

    def _refuse(self, job: Job, grant: ResourceSet, error: InputError) -> None:
        """A grant may cross a drain. Two with no change between are a fault, told on stderr."""
        before, now = self._refusals.get(job.id, _Refusals()), self._inventory.now
        is_fault = before.state is now
        text = f"refused what the scheduler {self.sched.name} granted ({brief(grant)}): {error}"
        self._refusals[job.id] = _Refusals(before.total + 1, text, now, before.is_told or is_fault)
        if not before.total:
            self._module.log.warning("job %d: %s", job.id, text)
        elif is_fault and not before.is_told:
            self._module.log.error("job %d: %s", job.id, text)
        self.sched.free(job.id, grant)
        delay_s = min(_FIRST_RETRY_S * 2 ** min(before.total, 16), _LAST_RETRY_S)
        asyncio.get_running_loop().call_later(delay_s, self._ask_again, job)

    def _ask_again(self, job: Job) -> None:
        if job.grant is None and job.id in self._log.table.active:
            self.sched.enqueue([job])
