"""Gets resources for the jobs in SCHED. Each grant is checked, and made the job's or given back."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from fluxres.broker.context import Context
from fluxres.client.view import ResourceUpdate
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.model.windows import overrun, ranks_in
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.leases import Leases
from fluxres.modules.job_manager.policy.limits import UsageLimits
from fluxres.modules.job_manager.sched import link
from fluxres.modules.job_manager.sched.bookings import Bookings, check_in_time
from fluxres.modules.job_manager.sched.grants import Grant, Grants
from fluxres.wire.message import Json

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 10.0
_MAX_NOTE_CHARS = 500


class Annotation(NamedTuple):
    """What the scheduler says of a job that waits."""

    reason: str = ""
    t_estimate: float | None = None


class _Refusals(NamedTuple):
    total: int = 0
    text: str = ""  # Of the last one.
    state: ResourceUpdate | None = None  # What the last one was judged by.
    is_told: bool = False


class Allocator:
    def __init__(
        self,
        context: Context,
        jobs: Jobs,
        blobs: Blobs,
        inventory: Inventory,
        leases: Leases,
        limits: UsageLimits,
    ) -> None:
        self._jobs, self._inventory, self._leases, self._limits = jobs, inventory, leases, limits
        self._config, self._clock, self._log = context.config, context.clock, context.log
        self.link = link.SchedLink(context.services, blobs, self._default_queue, self._on_answer)
        self.bookings, self._grants = Bookings(), Grants()
        self.annotations: dict[int, Annotation] = {}
        self._refusals: dict[int, _Refusals] = {}
        self._resting: set[int] = set()  # Jobs that are asked for again only after a delay.
        self._results: dict[int, str] = {}  # Of the jobs whose resources are being cleaned.
        # The R of each booking that is as this scheduler granted it. No other is handed on.
        self._as_granted: dict[int, Json] = {}
        self._pauses = 0
        self._paused_grants: dict[int, Field] = {}  # They wait for `resume`, or for a lease.
        self.on_alloc: list[Callable[[Job], None]] = []  # Their events share a commit with `alloc`.
        held = [(job, job.attempts[-1].held) for job in jobs.running.values()]
        held += [(cleanup.job, cleanup.allocation) for cleanup in jobs.settings.cleanups.values()]
        for job, allocation in held:
            grant = decode_r(allocation.R)._replace(expiration=allocation.expiration)
            self.bookings.book(job.id, grant)

    def is_schedulable(self, job: Job) -> bool:
        return self._limits.lets_start(job) and not self._leases.holds_back(job)

    def review(self, job: Job) -> None:
        if not job.running and job.id in self.bookings.grants:
            self.free(job)
        if not self.is_schedulable(job):
            self.withdraw(job)
        elif job.id in self._paused_grants:
            # Not during the review, since the parts before this one must see the `alloc` event.
            asyncio.get_running_loop().call_soon(self._try_grant_again, job)
        elif job.id not in self._resting:
            self.link.ask(job)

    def free(self, job: Job) -> None:
        """Give a job's resources back, unless an epilog or housekeeping still has them."""
        if str(job.id) in self._jobs.settings.cleanups:
            self._results[job.id] = self._results.get(job.id) or _result_of(job)
        elif grant := self.bookings.release(job.id):
            result = self._results.pop(job.id, "") or _result_of(job)
            r = self._as_granted.pop(job.id, None)
            if not (r and result == "completed" and self._hand_on(job, r)):
                self.link.free(job.id, r or encode_r(grant), result)

    def _hand_on(self, ended: Job, r: Json) -> bool:
        """Give an ended job's resources straight to the next in line, if they suit that one."""
        job = self._jobs.active.get(self.link.next_in_line() or 0)
        if job is None or self._pauses or ended.state is not State.INACTIVE:
            return False
        is_alike = job.submission.demand == ended.submission.demand and not job.submission.pools
        if not (is_alike and self.is_schedulable(job)):
            return False
        try:
            grant = self._checked(job, r)
        except InputError:  # Such as after a drain.
            return False
        if is_within_limits := self._book_limits(job, grant):
            self.link.hand_on(ended.id, job.id, grant.allocation)
            self._accept(job, grant)
        return is_within_limits

    def free_part(self, job_id: int, ranks: IdSet, allocation: ev.Allocation) -> ev.Allocation:
        """Give some of a job's ranks back. Returns what is left of its allocation."""
        grant = self.bookings.grants[job_id]
        self.bookings.release(job_id)
        self._as_granted.pop(job_id, None)
        self.bookings.book(job_id, kept := grant.select(grant.ranks - ranks))
        self.link.free(job_id, encode_r(grant.select(ranks)), final=False)
        sizes = {"nnodes": kept.nnodes, "ncores": kept.ncores, "ngpus": kept.ngpus}
        return replace(
            allocation, ranks=str(kept.ranks), nodelist=str(kept.hosts), R=encode_r(kept), **sizes
        )

    def restart_clock(self, job: Job) -> None:
        """Have a job's time limit count from now, unless it would then run into a window."""
        now, duration_s = self._clock.time(), job.submission.duration_s
        grant = self.bookings.grants[job.id]
        windows = overrun(self._inventory.now.maintenance, now, duration_s, job.userid)
        expiration = self.expiration_of(now, duration_s)
        if expiration > grant.expiration and ranks_in(windows).isdisjoint(grant.ranks):
            self.set_expiration(job, expiration)

    def set_expiration(self, job: Job, expiration: float) -> None:
        self._jobs.post(job, ev.ResourceUpdate(expiration))
        self.bookings.grants[job.id] = self.bookings.grants[job.id]._replace(expiration=expiration)
        self._as_granted.pop(job.id, None)
        self.link.set_expiration(job.id, expiration)

    def _try_grant_again(self, job: Job) -> None:
        if answer := self._paused_grants.pop(job.id, None):
            self._on_grant(job.id, job, answer)

    def withdraw(self, job: Job) -> None:
        """Take back the request for a job. Its next review asks again, if it still waits."""
        self.link.withdraw(job)
        self.annotations.pop(job.id, None)
        self._refusals.pop(job.id, None)
        if answer := self._paused_grants.pop(job.id, None):
            self.link.free(job.id, encode_r(_resources_in(answer)))

    def review_queue(self) -> None:
        for job in self._jobs.active.values():
            if job.state is State.SCHED:
                self._jobs.review_soon(job)

    def on_hello(self) -> None:
        """A new scheduler knows nothing of what the one before it has said."""
        self.link.hello()
        self.annotations, self._paused_grants, self._as_granted = {}, {}, {}

    def fault_with(self, job: Job) -> str:
        """Empty after a mere race, which must not hide what the job waits for."""
        refusals = self._refusals.get(job.id)
        return refusals.text if refusals and refusals.is_told else ""

    def pause(self) -> None:
        """Grants wait until `resume`, so that no job starts while an admin's change is checked."""
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1
        if not self._pauses:
            grants, self._paused_grants = self._paused_grants, {}
            for job_id, answer in grants.items():
                self._on_answer(job_id, link.SUCCESS, answer)

    def _default_queue(self) -> str:
        return self._config.site.policy.default_queue

    def _on_answer(self, job_id: int, kind: int, answer: Field) -> None:
        job = self._jobs.active.get(job_id)
        if kind == link.SUCCESS:
            self._on_grant(job_id, job, answer)
        elif job is None:
            return
        elif kind == link.CANCEL:
            self._jobs.review_soon(job)
        elif kind == link.ANNOTATE:
            with contextlib.suppress(InputError):
                self._annotate(job, answer.get("annotations").get("sched", {}))
        else:
            note = answer.get("note", "it gave no reason").value
            text = f"the scheduler {self.link.name} denied it: {note}"
            lifecycle.fail(self._jobs, job, "alloc", brief(text, _MAX_NOTE_CHARS))

    def _annotate(self, job: Job, notes: Field) -> None:
        """RFC 27: a key that is absent keeps its value, and one that is null loses it."""
        reason, t_estimate = self.annotations.get(job.id, Annotation())
        if "reason_pending" in notes.expect(dict):
            reason = brief(notes.get("reason_pending", "").text(), _MAX_NOTE_CHARS)
        if "t_estimate" in notes.expect(dict):
            t_estimate = notes.get("t_estimate", 0).number() or None
        if self.is_schedulable(job):
            self.annotations[job.id] = Annotation(reason, t_estimate)

    def _on_grant(self, job_id: int, job: Job | None, answer: Field) -> None:
        try:
            if job is None or not self.is_schedulable(job):  # Its review is still to come.
                self.link.free(job_id, encode_r(_resources_in(answer)))
            elif self._pauses:
                self._paused_grants[job_id] = answer
            elif job.submission.pools and not job.lease:
                self._checked(job, answer.get("R").expect(dict))
                self._paused_grants[job_id] = answer
                self._leases.take(job)
            else:
                grant = self._checked(job, answer.get("R").expect(dict))
                if self._book_limits(job, grant):
                    self._accept(job, grant)
                else:
                    self.link.free(job_id, encode_r(grant.resources))
        except InputError as error:
            self.link.free(job_id, encode_r(offer := _resources_in(answer)))
            if job:
                self._refuse(job, offer, error)

    def _checked(self, job: Job, r: Json) -> Grant:
        """The job's allocation, if the grant is sound. Otherwise this raises InputError."""
        now, duration_s, start = self._inventory.now, job.submission.duration_s, self._clock.time()
        grant = self._grants.check(r, job.submission, now, is_stock=self.link.is_stock)
        self.bookings.check_free(grant.shares, grant.whole)
        if now.maintenance:
            check_in_time(grant.resources.ranks, now.maintenance, start, duration_s, job.userid)
        return grant.during(start, self.expiration_of(start, duration_s))

    def expiration_of(self, start: float, duration_s: float) -> float:
        """When a job must end: at its own limit, or with the instance. 0 is never."""
        ends = (duration_s and start + duration_s, self._inventory.now.resources.expiration)
        expiration = min(filter(None, ends), default=0.0)
        return expiration and max(expiration, start + 1e-6)

    def _book_limits(self, job: Job, grant: Grant) -> bool:
        return self._limits.book(job, grant.allocation.ncores, grant.allocation.ngpus)

    def _accept(self, job: Job, grant: Grant) -> None:
        self.bookings.book(job.id, grant.resources, grant.shares)
        self._as_granted[job.id] = grant.allocation.R or {}
        event = ev.Realloc() if job.attempts else ev.Alloc()
        self._jobs.post(job, event, grant.allocation, timestamp=grant.allocation.starttime)
        for callback in self.on_alloc:
            callback(job)

    def _refuse(self, job: Job, grant: ResourceSet, error: InputError) -> None:
        """A grant may cross a drain. Two with no change between are a fault, told on stderr."""
        before, now = self._refusals.get(job.id, _Refusals()), self._inventory.now
        is_fault = before.state is now
        text = f"refused what the scheduler {self.link.name} granted ({brief(grant)}): {error}"
        self._refusals[job.id] = _Refusals(before.total + 1, text, now, before.is_told or is_fault)
        if not before.total:
            self._log.warning("job %d: %s", job.id, text)
        elif is_fault and not before.is_told:
            self._log.error("job %d: %s", job.id, text)
        self._resting.add(job.id)
        delay_s = min(_FIRST_RETRY_S * 2 ** min(before.total, 16), _LAST_RETRY_S)
        asyncio.get_running_loop().call_later(delay_s, self._end_rest, job)

    def _end_rest(self, job: Job) -> None:
        self._resting.discard(job.id)
        self._jobs.review_soon(job)


def _resources_in(answer: Field) -> ResourceSet:
    """Nothing, if the scheduler's R cannot be read."""
    try:
        return decode_r(answer.get("R").value)
    except InputError:
        return ResourceSet()


def _result_of(job: Job) -> str:
    return job.result if job.is_finished else "requeued"
