"""What the resource module asks of the job service. If that cannot say, the caller gets EAGAIN."""

import errno
import os

from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages import jobs
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r


class Jobs:
    def __init__(self, client: ModuleClient, statedir: str) -> None:
        self._client, self._store = client, os.path.join(statedir, "jobs.sqlite")

    async def allocated(self) -> ResourceSet:
        try:
            return decode_r((await self._client.call(jobs.Allocated())).R)
        except OSError as error:
            self._raise_unless_no_job_ran(error)
            return ResourceSet()

    async def busy(self) -> IdSet:
        try:
            async with self._client.call_stream(jobs.Watch(rows=0)) as overviews:
                async for overview in overviews:
                    return overview.busy
            raise OSError(errno.EAGAIN, "the instance is shutting down")
        except OSError as error:
            self._raise_unless_no_job_ran(error)
            return IdSet()

    async def may_run_at(self, when: float, ranks: IdSet) -> list[jobs.Row]:
        """The jobs that run on these ranks now, and whose time limit does not end them by then."""
        try:
            async with self._client.call_stream(jobs.List(states=["running"])) as pages:
                rows = [row async for page in pages for row in page.jobs]
        except OSError as error:
            self._raise_unless_no_job_ran(error)
            return []
        late = (row for row in rows if not 0 < (row.expiration or 0) <= when)
        return [row for row in late if not ranks.isdisjoint(IdSet.parse(row.ranks))]

    def _raise_unless_no_job_ran(self, error: OSError) -> None:
        """Tasks run on while the jobs module is unloaded. It makes its store before the first."""
        why = describe(error)
        if error.errno == errno.ENOSYS:
            if not os.path.exists(self._store):
                return
            why = "the jobs module is not running. Run 'fluxres module load jobs'"
        raise OSError(errno.EAGAIN, f"cannot tell which nodes have jobs: {why}") from None
