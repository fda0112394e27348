"""Changes to a job after its submission: its urgency, its time limit, its queue and its name."""

import errno
import json

from msgspec.structs import replace

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.client.view import ResourceUpdate
from fluxres.config.policy import QueuePolicy
from fluxres.messages.jobs import Changes, OldUrgency, SetUrgency, Update
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.jobspec import decode_jobspec
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.blobs import Blobs, blob_of
from fluxres.modules.job_manager.guest_jobs import check_urgency
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.policy.admission import (
    Admission,
    check_duration,
    check_size,
    default_memory,
    set_memory,
)
from fluxres.modules.job_manager.policy.limits import UsageLimits
from fluxres.modules.job_manager.queue import Queues
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.modules.job_manager.sched.bookings import check_in_time
from fluxres.modules.job_manager.submission import summarize
from fluxres.store.events import Blob
from fluxres.wire.message import Json


class Updates:
    def __init__(
        self,
        context: Context,
        jobs: Jobs,
        blobs: Blobs,
        inventory: Inventory,
        allocator: Allocator,
        admission: Admission,
        limits: UsageLimits,
        queues: Queues,
        access: Access,
    ) -> None:
        self._access = access
        self._config, self._clock = context.config, context.clock
        self._jobs, self._blobs = jobs, blobs
        self._inventory, self._allocator = inventory, allocator
        self._admission, self._limits, self._queues = admission, limits, queues
        self._instance_ends: float | None = None
        inventory.listeners.append(self._follow_instance)

    @rpc(SetUrgency, guests=True)
    async def set_urgency(self, change: SetUrgency, request: Request) -> OldUrgency:
        job = await self._access.find_active(change.id, request)
        check_urgency(change.urgency, request, job.urgency)
        if job.running or job.exception:
            raise InputError(f"job {job.id} has started: only a job that waits has an urgency")
        self._access.check_may_change(job, request)
        old = job.urgency
        if change.urgency != old:
            self._jobs.post(job, ev.Urgency(change.urgency, request.userid))
        await self._jobs.settled()
        return OldUrgency(old)

    @rpc(Update, guests=True)
    async def update(self, update: Update, request: Request) -> None:
        if (changes := update.updates) == Changes():
            raise InputError("there is nothing to update: give a duration, a queue or a name")
        while True:  # Another request may change the job while this one reads and checks.
            job = await self._access.find_active(update.id, request)
            old = job.submission
            new, blob = await self._updated(job, changes, by_owner=request.is_owner)
            if (job := await self._jobs.find_active(update.id)).submission is old:
                break
        self._access.check_may_change(job, request, len(blob.data))
        is_longer = not 0 < new.duration_s <= (old.duration_s or new.duration_s)
        if job.running and new.duration_s != old.duration_s and is_longer and not request.is_owner:
            raise OSError(errno.EPERM, "only the owner may give more time to a job that runs")
        if job.ending:
            raise InputError(f"job {job.id} is ending: {job.ending.note}")
        if job.running and new.queue != old.queue:
            raise InputError(f"job {job.id} runs, so its queue cannot change: requeue it first")
        if job.running and new.duration_s != old.duration_s:
            self._set_time_limit(job, job.running, new.duration_s)
        self._blobs.remember(blob.digest, blob.data)
        event = ev.JobspecUpdate(changes.duration_s, changes.queue and new.queue, changes.name)
        with self._limits.making_room(new, job.userid, moved=job):
            self._jobs.post(job, event, ev.Origin(new), blobs=[blob])
        self._allocator.withdraw(job)
        await self._jobs.settled()

    async def _updated(
        self, job: Job, changes: Changes, *, by_owner: bool
    ) -> tuple[ev.Submission, Blob]:
        """Only what changes is checked. As in Flux, the owner may give more time than the limit."""
        old = job.submission
        queue = self._config.site.policy.queues.get(old.queue, QueuePolicy(old.queue))
        if changes.queue is not None:
            queue = await self._admission.queue_for(changes.queue, job.userid)
            changes = replace(changes, queue=queue.name)
        jobspec = _changed(json.loads(await self._blobs.read(old.jobspec)), changes)
        is_moved, is_default = queue.name != old.queue, old.has_default_memory
        if is_moved and (is_default or not old.memory_bytes):
            set_memory(jobspec, size_bytes := default_memory(old.demand, queue))
            is_default = bool(size_bytes)
        blob = blob_of(jobspec)
        base = replace(old, jobspec=blob.digest, has_default_memory=is_default)
        new = summarize(decode_jobspec(jobspec), queue, base)
        if is_moved:
            await self._queues.check_enabled(new)
            check_size(new, queue)
        else:
            new = replace(new, constraints=old.constraints)
        if is_moved if changes.duration_s is None else not by_owner:
            check_duration(new, queue)
        if new.demand != old.demand:
            await self._inventory.check_feasible(new)
        return new, blob

    def _set_time_limit(self, job: Job, attempt: Attempt, duration_s: float) -> None:
        start, grants = attempt.allocation.starttime, self._allocator.bookings.grants
        expiration = self._allocator.expiration_of(start, duration_s)
        if duration_s and start + duration_s <= self._clock.time():
            ran = format_duration(round(self._clock.time() - start, 1))
            raise InputError(f"job {job.id} has run for {ran}: give a longer limit, or cancel it")
        if expiration and (not duration_s or expiration < start + duration_s):
            left = format_duration(int(expiration - start))
            raise InputError(f"the instance ends {left} after job {job.id}'s start: ask for less")
        if not 0 < duration_s <= (job.submission.duration_s or duration_s):
            check_in_time(
                grants[job.id].ranks, self._inventory.now.maintenance, start, duration_s, job.userid
            )
        self._allocator.set_expiration(job, expiration)

    def _follow_instance(self, update: ResourceUpdate) -> None:
        """A child instance's limit caps its jobs' limits, so these move with it."""
        if update.resources.expiration == self._instance_ends or not update.resources.ranks:
            return
        self._instance_ends = update.resources.expiration
        for job in list(self._jobs.running.values()) if self._config.settings.parent else ():
            held = job.attempts[-1].allocation
            expiration = self._allocator.expiration_of(held.starttime, job.submission.duration_s)
            if expiration != held.expiration and not job.ending:
                self._allocator.set_expiration(job, expiration)


def _changed(jobspec: Json, changes: Changes) -> Json:
    system = jobspec["attributes"]["system"]
    if changes.duration_s is not None:
        system["duration"] = changes.duration_s
    if changes.queue is not None:
        system["queue"] = changes.queue
    if changes.name is not None:
        system["job"] = (system.get("job") or {}) | {"name": changes.name}
    return jobspec
