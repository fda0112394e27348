"""Streams the ended jobs as a workload, for `fluxres sched replay --history`."""

import math
from collections.abc import AsyncGenerator
from operator import attrgetter
from typing import Any, cast

from fluxres.broker.module import stream
from fluxres.messages.jobs import List
from fluxres.messages.sched import History, PastJob, PastJobs
from fluxres.modules.job_manager.info.search import Search
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs


class JobHistory:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    @stream(History)
    async def history(self, request: History) -> AsyncGenerator[PastJobs, None]:
        since, until = request.since or 0.0, math.inf if request.until is None else request.until
        await self._jobs.settled()
        async for page in Search(self._jobs, List(since=since), attrgetter("name")).pages():
            ended = [j for j in page if j.state is State.INACTIVE and since <= j.t_submit < until]
            yield PastJobs([_past(job, job.t_ready or job.t_submit) for job in ended])


def _past(job: Job, t_ready: float) -> PastJob:
    asked = job.submission
    past = PastJob(
        *(job.id, job.userid, job.urgency, t_ready, cast(Any, job.result)),
        queue=asked.queue,
        account=asked.account,
        duration_s=asked.duration_s,
        slots=asked.slots,
        cores=asked.cores,
        gpus=asked.gpus,
        memory_bytes=asked.memory_bytes,
        nodes=asked.nodes,
        exclusive=asked.exclusive,
        constraints=asked.constraints,
        preemptible=asked.requeue > 0,
    )
    if job.attempts:
        t_start = job.attempts[-1].allocation.starttime
        past.wait_s = max(t_start - t_ready, 0.0)
        past.run_s = max(job.attempts[-1].t_end - t_start, 0.0)
    return past
