"""Which jobs a request may reach. The owner reaches all. A guest may use only their own."""

import errno

from fluxres.broker.context import Config
from fluxres.broker.module import Request
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs


def is_own(request: Request, job: Job) -> bool:
    return request.is_owner or request.userid == job.userid


class Access:
    def __init__(self, jobs: Jobs, config: Config) -> None:
        self._jobs, self._config = jobs, config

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
