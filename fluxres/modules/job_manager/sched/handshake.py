"""RFC 27's handshake: a new scheduler learns of the running jobs, and says that it is ready."""

import errno
import json
from collections.abc import AsyncGenerator

from fluxres.broker.clock import Clock
from fluxres.broker.module import rpc, stream
from fluxres.messages import jobs as msg
from fluxres.model.errors import InputError, brief
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.modules.job_manager.sched.link import STOCK_PREFIX
from fluxres.modules.job_manager.sched.process import SchedulerProcess
from fluxres.modules.job_manager.table import MAX_ACTIVE_JOBS

_CENTURY_S = 100 * 365 * 86400


class Handshake:
    def __init__(
        self,
        jobs: Jobs,
        blobs: Blobs,
        allocator: Allocator,
        inventory: Inventory,
        process: SchedulerProcess,
        clock: Clock,
    ) -> None:
        self._jobs, self._blobs, self._allocator = jobs, blobs, allocator
        self._inventory, self._process, self._clock = inventory, process, clock
        self._told: dict[int, tuple[Job, ResourceSet]] = {}  # The jobs of the hello, until ready.

    @stream(msg.SchedHello)
    async def hello(self, _: msg.SchedHello) -> AsyncGenerator[msg.RunningJob, None]:
        self._allocator.on_hello()
        self._inventory.follow()
        grants = self._allocator.bookings.grants
        cleanups = self._jobs.settings.cleanups.values()
        holders = [*self._jobs.running.values(), *(cleanup.job for cleanup in cleanups)]
        self._told = {job.id: (job, grants[job.id]) for job in holders}
        for job, grant in list(self._told.values()):
            yield msg.RunningJob(
                job.id, job.priority or 0, job.userid, job.t_submit, encode_r(grant)
            )

    @rpc(msg.SchedLookup)
    async def lookup(self, request: msg.SchedLookup) -> msg.HelloDetails:
        if request.id not in self._told:
            raise OSError(
                errno.ENOENT, f"job {request.id} is not part of a hello that is under way"
            )
        job, grant = self._told[request.id]
        # Fluxion cannot take up a job whose R has no expiration.
        grant = grant._replace(expiration=grant.expiration or self._clock.time() + _CENTURY_S)
        text = await self._blobs.read(job.submission.jobspec)
        jobspec = self._allocator.link.jobspec_of(job, text, for_flux=True)
        return msg.HelloDetails(encode_r(grant), json.loads(jobspec))

    @rpc(msg.SchedReady)
    def ready(self, request: msg.SchedReady) -> msg.Counted:
        limit = request.limit if request.mode == "limited" else MAX_ACTIVE_JOBS
        if request.mode not in ("limited", "unlimited") or limit < 1:
            raise InputError("mode must be 'unlimited', or 'limited' with a limit of 1 or more")
        choice = self._process.choice  # Flux's own schedulers do not say their name.
        name = request.name or (choice if choice.startswith(STOCK_PREFIX) else "(unnamed)")
        self._allocator.link.ready(brief(name, 400), limit, allows_succession=request.succession)
        self._told = {}
        self._allocator.review_queue()
        return msg.Counted(sum(map(self._allocator.is_schedulable, self._jobs.active.values())))
