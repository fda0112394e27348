"""Finds the jobs that a listing asks for, among those in memory and those in the store."""

import fnmatch
import functools
from collections import deque
from collections.abc import AsyncIterator, Callable
from operator import attrgetter

from fluxres.messages.jobs import List
from fluxres.model.hostlist import Hostlist
from fluxres.model.jobid import MAX_ID
from fluxres.modules.job_manager.info.rows import row_state
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices

JOBS_PER_PAGE = 200


class Search:
    def __init__(self, jobs: Jobs, query: List, name_of: Callable[[Job], str]) -> None:
        self._jobs, self._query, self._name_of = jobs, query, name_of
        self._hosts = None if query.hosts is None else Hostlist.parse(query.hosts)
        self._ran_there = functools.lru_cache(1024)(self._has_a_host)
        ended_states = set(query.states or ()) - {"queued", "running"}
        self._wants_ended = query.all or query.since is not None or bool(ended_states)

    async def pages(self) -> AsyncIterator[list[Job]]:
        """In order of id. No page is empty."""
        first_id = 0 if self._query.newest is None else await self._first_of(self._query.newest)
        async for jobs in self._candidates(first_id, descending=False):
            if page := [job for job in jobs if job.id >= first_id and self._matches(job)]:
                yield page

    async def _first_of(self, newest: int) -> int:
        """The lowest id that leaves only so many matches."""
        async for jobs in self._candidates(0, descending=True):
            for job in filter(self._matches, jobs):
                if (newest := newest - 1) < 0:
                    return job.id + 1
        return 0

    def _matches(self, job: Job) -> bool:
        query = self._query
        return (
            job.state is not State.NEW
            and (not query.states or row_state(job) in query.states)
            and query.userid in (None, job.userid)
            and query.queue in (None, job.submission.queue)
            and (query.name is None or self._is_named(job, query.name))
            and (query.since is None or job.state < State.INACTIVE or job.t_end >= query.since)
            and (query.until is None or job.t_submit <= query.until)
            and (
                self._hosts is None
                or any(self._ran_there(attempt.allocation.nodelist) for attempt in job.attempts)
            )
        )

    def _is_named(self, job: Job, pattern: str) -> bool:
        return (name := self._name_of(job)) == pattern or fnmatch.fnmatchcase(name, pattern)

    def _has_a_host(self, nodelist: str) -> bool:
        return bool(self._hosts and Hostlist.parse(nodelist).find_in_any_case(self._hosts))

    async def _candidates(self, first_id: int, *, descending: bool) -> AsyncIterator[list[Job]]:
        if self._query.ids is not None:
            ids = sorted(set(self._query.ids), reverse=descending)
            async for some in slices(ids, JOBS_PER_PAGE):
                if len(jobs := await self._jobs.find_all(some)) < len(some):
                    raise self._jobs.no_such_job(min(set(some) - {job.id for job in jobs}))
                yield jobs
            return
        # A job that ends during the search stays in this queue, so it is found exactly once.
        in_order = functools.partial(sorted, key=attrgetter("id"), reverse=descending)
        unstored = self._jobs.unstored.values() if self._wants_ended else ()
        in_memory = deque(in_order([*self._jobs.active.values(), *unstored]))
        sign = -1 if descending else 1
        async for ended in self._ended(first_id, descending):
            merged = {job.id: job for job in ended}
            while in_memory and sign * in_memory[0].id <= sign * ended[-1].id:
                job = in_memory.popleft()
                merged[job.id] = job
            async for jobs in slices(in_order(merged.values()), JOBS_PER_PAGE):
                yield jobs
        async for jobs in slices(in_memory, JOBS_PER_PAGE):
            yield jobs

    async def _ended(self, first_id: int, descending: bool) -> AsyncIterator[list[Job]]:
        """The store does the part of the filtering for which it has columns."""
        query, terms, values = self._query, ["subject BETWEEN ? AND ?"], list[object]()
        if states := set(query.states or ()):
            terms.append(f"result IN ({','.join('?' * len(states))})")
            values += states
        # The plus keeps SQLite from using the index of that column, and then sorting by id.
        for term, value in [("+t_end >= ?", query.since), ("userid = ?", query.userid)]:
            if value is not None:
                terms.append(term)
                values.append(value)
        order = "DESC" if descending else "ASC"
        condition = f"{' AND '.join(terms)} ORDER BY subject {order} LIMIT {JOBS_PER_PAGE}"
        low, high = first_id, MAX_ID
        while self._wants_ended and (
            jobs := await self._jobs.ended(condition, [low, high, *values])
        ):
            yield jobs
            low, high = (low, jobs[-1].id - 1) if descending else (jobs[-1].id + 1, high)
