"""The `job-list` service (RFC 43), which `flux jobs`, `pgrep` and `top` read."""

import contextlib
import errno
import math
import re
from collections.abc import AsyncGenerator, Callable
from functools import partial

from fluxres.broker.module import Request, rpc, stream
from fluxres.messages import jobinfo as msg
from fluxres.model.document import Field
from fluxres.model.errors import InputError, quote
from fluxres.model.jobid import MAX_ID
from fluxres.modules.job_manager.access import Access, is_own
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.info import guests
from fluxres.modules.job_manager.info.attrs import ATTRS, FROM_JOBSPEC, attrs_of
from fluxres.modules.job_manager.info.match import Match, Matcher
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.info.search import JOBS_PER_PAGE
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices
from fluxres.modules.job_manager.table import ended_job
from fluxres.wire.message import Json

MAX_UNSTREAMED = 50_000  # Jobs in a listing that is one response.

_ROWS_PER_QUERY = 2000
_SLICE = re.compile(r"\[(-?\d{1,18})?:(-?\d{1,18})?(?::(-?[1-9]\d{0,17})?)?\]")


def _chosen(attrs: list[str]) -> list[str]:
    for name in attrs:
        if name not in ATTRS and name not in ("all", "id"):
            raise InputError(f"{quote(name)} is not a valid attribute: use {', '.join(ATTRS)}")
    return [name for name in ATTRS if name in attrs or "all" in attrs]


def _place(job: Job) -> tuple[int, float, int]:
    """Where a job stands in a listing."""
    if job.state is State.INACTIVE:
        return 2, -job.t_end, -job.id
    if job.state >= State.RUN:
        return 1, -job.attempts[-1].allocation.starttime if job.attempts else 0, -job.id
    return 0, -(job.priority if job.priority is not None else -1), job.id


class JobList:
    def __init__(
        self, jobs: Jobs, blobs: Blobs, access: Access, reasons: Callable[[], Reasons]
    ) -> None:
        self._jobs, self._blobs, self._access, self._reasons = jobs, blobs, access, reasons

    async def _describe(
        self, job: Job, names: list[str], reasons: Reasons, request: Request
    ) -> Json:
        is_public = not is_own(request, job)
        attrs = attrs_of(job, guests.row_for(request, job, reasons), is_public=is_public)
        if names and names[-1] in FROM_JOBSPEC and not is_public:
            with contextlib.suppress(OSError):  # The job has been purged since it was found.
                spec = await self._blobs.jobspec(job.submission)
                attrs |= {n: value for n in FROM_JOBSPEC if (value := getattr(spec, n, ""))}
        return {"id": job.id} | {name: attrs[name] for name in names if name in attrs}

    @stream(msg.ListJobs, guests=True)
    async def list_(
        self, query: msg.ListJobs, request: Request
    ) -> AsyncGenerator[msg.JobPage, None]:
        names, constraint = _chosen(query.attrs), query.constraint or {}
        if self._access.is_confined(request):
            constraint = {"and": [{"userid": [request.userid]}, constraint]}
        match = Matcher(partial(guests.name_for, request)).compile(Field(constraint, "constraint"))
        await self._jobs.settled_or_slow()
        left, version, reasons = query.max_entries or 2**63, 1, self._reasons()
        with self._access.guests.following(request, len(self._jobs.active)):
            async with contextlib.aclosing(self._candidates(match, query.since)) as pages:
                async for jobs in pages:
                    if found := list(filter(match.test, jobs))[:left]:
                        rows = [await self._describe(j, names, reasons, request) for j in found]
                        yield msg.JobPage(rows, version)
                        version = 0
                    if not (left := left - len(found)):
                        break
        if version:
            yield msg.JobPage([], version)

    @rpc(msg.ListJobs, guests=True)
    async def list_at_once(self, query: msg.ListJobs, request: Request) -> msg.JobPage:
        rows: list[Json] = []
        async with contextlib.aclosing(self.list_(query, request)) as pages:
            async for page in pages:
                rows += page.jobs
                if len(rows) > MAX_UNSTREAMED:
                    text = f"over {MAX_UNSTREAMED} jobs match: ask for fewer, or for a stream"
                    raise OSError(errno.EOVERFLOW, text)
        return msg.JobPage(rows)

    async def _candidates(self, match: Match, since: float) -> AsyncGenerator[list[Job], None]:
        """A job that ends meanwhile is in memory's list only, so it is found once."""
        ended = {id_: job for id_, job in self._jobs.unstored.items() if job.t_end > since}
        in_memory, places = self._jobs.active | ended, list[tuple[int, float, int, Job]]()
        async for jobs in slices(in_memory.values(), _ROWS_PER_QUERY):
            wanted = (j for j in jobs if j.state.bit & match.states and j.state is not State.NEW)
            places += [(*_place(job), job) for job in wanted]
        async for some in slices(sorted(places), JOBS_PER_PAGE):
            yield [place[-1] for place in some]
        # Each query reads few rows, whoever's they are, so that others' reads get their turn.
        users = "" if match.userids is None else ",".join(map(str, match.userids))
        column = f"CASE WHEN userid IN ({users}) THEN job END" if users else "job"
        sql = (
            f"SELECT t_end, subject, {column} FROM derived WHERE t_end > ? AND "
            "(t_end, subject) < (?, ?) ORDER BY t_end DESC, subject DESC LIMIT ?"
        )
        before, count = (math.inf, 0), _ROWS_PER_QUERY if users else JOBS_PER_PAGE
        while match.states & State.INACTIVE.bit and (
            rows := await self._jobs.log.query(sql, [since, *before, count])
        ):
            before = rows[-1][:2]
            texts = [text for _, id_, text in rows if text and id_ not in in_memory]
            async for page in slices(texts, JOBS_PER_PAGE):
                yield list(map(ended_job, page))

    @rpc(msg.ListId, guests=True)
    async def list_id(self, query: msg.ListId, request: Request) -> msg.OneJob:
        names, job = _chosen(query.attrs), await self._access.find_listed(query.id, request)
        if query.state and query.state not in [state.bit for state in State]:
            raise InputError(f"{query.state} is not one of RFC 21's states: give one state's bit")
        while job.state.bit < max(query.state, State.DEPEND.bit):
            await self._jobs.next_change(job)
        await self._jobs.settled_or_slow()
        return msg.OneJob(await self._describe(job, names, self._reasons(), request))

    @rpc(msg.ListAttrs, guests=True)
    def list_attrs(self, _: msg.ListAttrs) -> Json:
        return {"attrs": [*ATTRS, "all"]}

    @rpc(msg.History, guests=True)
    async def history(self, history: msg.History, request: Request) -> msg.Ids:
        if not (found := _SLICE.fullmatch(history.slice.replace(" ", ""))):
            raise InputError(f"could not parse {quote(history.slice)} as a slice, such as [:3]")
        start, stop, step = numbers = [int(n) if n else None for n in found.groups()]
        is_a_head = all(not n or n > 0 for n in numbers)
        in_memory = (self._jobs.active | self._jobs.unstored).values()
        ids = {job.id for job in in_memory if job.userid == request.userid}
        sql = "SELECT subject, userid FROM derived WHERE subject < ? ORDER BY subject DESC LIMIT ?"
        before, left = MAX_ID, stop if stop is not None and is_a_head else MAX_ID
        while left > 0 and (rows := await self._jobs.log.query(sql, [before, _ROWS_PER_QUERY])):
            ids.update(own := [id_ for id_, userid in rows if userid == request.userid])
            before, left = rows[-1][0], left - len(own)
        return msg.Ids(sorted(ids, reverse=True)[start:stop:step])
