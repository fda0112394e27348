"""Which jobs a request may reach. The owner reaches all. A guest may use only their own."""

import errno

from fluxres.broker.context import Context
from fluxres.broker.module import Request
from fluxres.modules.job_manager.guest_jobs import GuestJobs
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs


def is_own(request: Request, job: Job) -> bool:
    return request.is_owner or request.userid == job.userid


class Access:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._jobs, self._config = jobs, context.config
        self.guests = GuestJobs(context, jobs)

    def is_confined(self, request: Request) -> bool:
        """Whether other users' jobs are hidden from the caller altogether."""
        return not request.is_owner and self._config.settings.allows("private-mode")

    async def find_listed(self, job_id: int, request: Request) -> Job:
        """A job of which the caller may see the public facts."""
        job = await self._jobs.find(job_id)
        if self.is_confined(request) and not is_own(request, job):
            raise self._jobs.no_such_job(job_id)
        return job

    async def find(self, job_id: int, request: Request) -> Job:
        """A job that the caller may read whole, and change. An active one takes no pause."""
        job = await self.find_listed(job_id, request)
        if not is_own(request, job):
            raise OSError(errno.EPERM, f"job {job_id} is another user's")
        return job

    async def find_active(self, job_id: int, request: Request) -> Job:
        return await self._jobs.find_active((await self.find(job_id, request)).id)

    def check_may_change(self, job: Job, request: Request, more_bytes: int = 0) -> None:
        """For an event that a user may ask for again and again."""
        self._jobs.check_may_change(job)
        self.guests.charge(request, more_bytes)

    def check_may_count(self, request: Request) -> None:
        if self.is_confined(request):
            raise OSError(errno.EPERM, "only the owner may count jobs: access.private-mode is set")
