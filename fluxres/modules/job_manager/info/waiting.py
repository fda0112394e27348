"""Waits for a range of jobs, and yields them in pages as they end. Ids with no job are skipped."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator

from fluxres.modules.job_manager.info.search import JOBS_PER_PAGE
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices

MIN_BATCH_S = 0.02  # Changes that come this close together make one response.


async def in_order(jobs: Jobs, ids: range) -> AsyncGenerator[list[Job], None]:
    async for some in slices(ids, JOBS_PER_PAGE):
        left = deque(await jobs.find_all(some))
        while left:
            if left[0].state is not State.INACTIVE:
                await jobs.until_ended(left[0])
                await _gather(jobs, left[-1])
            page = []
            while left and left[0].state is State.INACTIVE:
                page.append(left.popleft())
            yield page


async def _gather(jobs: Jobs, last: Job) -> None:
    """Let more jobs end, unless the last that is waited for has."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(MIN_BATCH_S):
            await jobs.until_ended(last)


async def as_they_end(jobs: Jobs, ids: range) -> AsyncGenerator[list[Job], None]:
    left = {id_ for id_ in jobs.active if id_ in ids}
    ended, before = deque[Job](), frozenset(left)

    def on_ended(job: Job) -> None:
        if job.id in left:
            left.remove(job.id)
            ended.append(job)

    jobs.on_ended.append(on_ended)
    try:
        async for some in slices(ids, JOBS_PER_PAGE):
            if page := await jobs.find_all(id_ for id_ in some if id_ not in before):
                yield page
        while left or ended:
            while not ended:
                await jobs.changed.wait()
            if left and len(ended) < JOBS_PER_PAGE:
                await asyncio.sleep(MIN_BATCH_S)
            yield [ended.popleft() for _ in range(min(len(ended), JOBS_PER_PAGE))]
    finally:
        jobs.on_ended.remove(on_ended)
