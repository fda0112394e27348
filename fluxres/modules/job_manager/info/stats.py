"""How many jobs are in each state, and how the others ended: `flux jobs --stats` and `flux top`."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncGenerator

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc, stream
from fluxres.messages.jobinfo import JobStats
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.wire.message import Json

_RESULTS = {"completed": "successful", "failed": "failed", "canceled": "canceled"}
_RESULTS |= {"timeout": "timeout"}
_STATES = [state.name.lower() for state in State if state is not State.NEW]
_BATCH_S = 0.5
_RECOUNT_S = 60.0  # The counts include purged jobs for up to this long, once there are many.
_ROWS_PER_QUERY = 2000
_ENDED = (
    "SELECT subject, coalesce(json_extract(job, '$.submission.queue'), ''), result FROM derived "
    f"WHERE subject > ? AND subject < ? ORDER BY subject LIMIT {_ROWS_PER_QUERY}"
)

_Counts = Counter[tuple[str, str]]  # By a queue's name, and a state or a result.


class Stats:
    """The ended jobs are counted when somebody first asks. From then on, each is added."""

    def __init__(self, context: Context, jobs: Jobs, access: Access) -> None:
        self._config, self._clock = context.config, context.clock
        self._jobs, self._access = jobs, access
        self._ended: _Counts = Counter()
        self._counted_at = -math.inf
        self._counting = asyncio.Lock()

    def _on_ended(self, job: Job) -> None:
        self._ended[job.submission.queue, job.result] += 1

    async def _count_ended(self) -> None:
        jobs = self._jobs
        if self._on_ended not in jobs.on_ended:
            jobs.on_ended.append(self._on_ended)
        self._ended = Counter((j.submission.queue, j.result) for j in jobs.unstored.values())
        in_memory, last, next_id = {*jobs.active, *jobs.unstored}, 0, jobs.settings.next_id
        while rows := await jobs.log.query(_ENDED, [last, next_id]):
            self._ended.update(row[1:] for row in rows if row[0] not in in_memory)
            last = rows[-1][0]
        self._counted_at = self._clock.monotonic()

    @rpc(JobStats, guests=True)
    async def stats(self, _: JobStats, request: Request) -> Json:
        self._access.check_may_count(request)
        settings = self._jobs.settings
        async with self._counting:
            is_due = self._clock.monotonic() > self._counted_at + _RECOUNT_S
            if self._ended.total() != settings.inactive and (
                is_due or settings.inactive < _ROWS_PER_QUERY
            ):
                self._counted_at = -math.inf
                await self._count_ended()
        counts = self._ended.copy()
        active = Counter((job.submission.queue, job.state) for job in self._jobs.active.values())
        counts.update({(queue, state.name.lower()): n for (queue, state), n in active.items()})
        names = dict.fromkeys(
            [*self._config.site.config.get("queues", {}), *(q for q, _ in counts)]
        )
        purged = settings.submitted - settings.inactive - len(self._jobs.active)
        queues = [_summary(counts, name) | {"name": name} for name in names if name]
        return _summary(counts, None) | {"inactive_purged": max(0, purged), "queues": queues}

    @stream(JobStats, guests=True)
    async def watch(self, query: JobStats, request: Request) -> AsyncGenerator[Json, None]:
        while True:
            seq = self._jobs.log.seq
            yield await self.stats(query, request)
            while self._jobs.log.seq == seq:
                await self._jobs.log.changed()
            await asyncio.sleep(_BATCH_S)


def _summary(counts: _Counts, queue: str | None) -> Json:
    kinds = Counter[str]()
    for (name, kind), count in counts.items():
        kinds[kind] += count if queue in (None, name) else 0
    results = {word: kinds[result] for result, word in _RESULTS.items()}
    states = {state: kinds[state] for state in _STATES} | {"inactive": sum(results.values())}
    return {"job_states": states | {"total": sum(states.values())}, "inactive_purged": 0} | results
