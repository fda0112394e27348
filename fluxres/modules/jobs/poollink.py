"""Gets jobs their leases. The scheduler hears of a job only while it has its lease.

A job keeps its lease while it waits for cores that are busy. While the nodes that it needs are
down, or it would run into their maintenance, it stands aside, so as not to keep a pool from others.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module
from fluxres.model.jobspec import Demand
from fluxres.model.pools import Wants
from fluxres.modules.jobs.inventory import Inventory
from fluxres.modules.jobs.joblog import JobLog
from fluxres.modules.jobs.schedlink import SchedLink
from fluxres.modules.jobs.table import Ending, Job
from fluxres.wire.message import Json

NO_POOL_MODULE = "the pool module is not loaded: run 'fluxres module load pool' on rank 0"

_REOPEN_S = 0.1
_PATIENCE_S = 2.0  # For a listing.

_Kind = tuple[Demand, float]  # With the time limit.


class PoolLink:
    def __init__(
        self,
        module: Module,
        log: JobLog,
        inventory: Inventory,
        sched: SchedLink,
        end: Callable[[Job, Ending], None],
    ) -> None:
        self._module, self._log, self._inventory = module, log, inventory
        self._sched, self._end = sched, end
        self._jobs: dict[_Kind, dict[int, Job]] = {}  # The active ones that need pools.
        self._aside: set[_Kind] = set()
        self._tickets: dict[int, int] = {}  # Of each job that the pool module knows, by id.
        self._wanted: dict[int, Job] = {}  # This and the next are still to be sent.
        self._released: dict[int, None] = {}
        self._serials, self._is_following = itertools.count(1), False
        self._review: asyncio.Task[None] | None = None
        self._review_at = math.inf
        self._work, self._heard = asyncio.Event(), Changed()

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.spec.pools:
                if (kind := _kind(job)) not in self._jobs and self._must_stand_aside(kind):
                    self._aside.add(kind)
                self._jobs.setdefault(kind, {})[job.id] = job
                self._ask_anew(job)
        # With pools and no job, a lease may be left whose release a crash has lost.
        if not self._is_following and (self._jobs or self._module.broker.settings.site.pools):
            self._is_following = True
            self._module.spawn(self._follow())

    def remove(self, job: Job) -> None:
        if job.spec.pools:
            self._let_go(job)
            del self._jobs[_kind(job)][job.id]
            if not self._jobs[_kind(job)]:
                del self._jobs[_kind(job)]
                self._aside.discard(_kind(job))

    def on_resources(self) -> None:
        aside = set(filter(self._must_stand_aside, self._jobs))
        changed, self._aside = aside ^ self._aside, aside
        for kind in filter(changed.__contains__, self._jobs):
            for job in self._jobs[kind].values():
                self._ask_anew(job)

    def _must_stand_aside(self, kind: _Kind) -> bool:
        """With no news of resources, time alone can make a job too long to fit before a window."""
        now = time.time()
        moments = (window.start - kind[1] for window in self._inventory.now.maintenance)
        if (at := min((m for m in moments if m >= now), default=math.inf)) < self._review_at:
            if self._review:
                self._review.cancel()
            self._review_at, self._review = at, self._module.spawn(self._review_after(at - now))
        return not self._inventory.fits_up(*kind)

    async def _review_after(self, delay_s: float) -> None:
        await asyncio.sleep(max(delay_s, _REOPEN_S))
        self._review_at, self._review = math.inf, None
        self.on_resources()

    def is_waiting(self, job: Job) -> bool:
        return job.awaits_lease and _kind(job) not in self._aside

    async def heard_of(self, job: Job) -> None:
        """A running job that was taken up must learn its items again, or that it has lost them."""
        while job.awaits_lease and not job.ending:
            await self._heard.wait()

    async def listing(self) -> Json | None:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_PATIENCE_S):
                pools = (await self._module.caller.rpc("pool.list"))["pools"] if self._jobs else {}
                return {name.lower(): pool for name, pool in pools.items()}
        return None

    def _let_go(self, job: Job) -> None:
        self._wanted.pop(job.id, None)
        if self._tickets.pop(job.id, None) is not None:
            self._released[job.id] = None
            self._work.set()

    def _ask_anew(self, job: Job) -> None:
        """It keeps its place, which is the time of its submission."""
        if job.grant is None:
            self._let_go(job)
            if job.lease:
                job.lease = None
                self._sched.cancel(job)
            if _kind(job) not in self._aside:
                self._wanted[job.id] = job
                self._work.set()

    async def _follow(self) -> None:
        while True:
            try:
                await self._module.caller.rpc("pool.ping")
                async with asyncio.TaskGroup() as both:
                    await self._read(both)
            except* OSError:  # The pool module is being reloaded.
                pass
            await asyncio.sleep(_REOPEN_S)

    async def _read(self, both: asyncio.TaskGroup) -> None:
        """Only the jobs that run, or whose end may not be on disk yet, keep their leases."""
        self._tickets, sender = {}, None
        for jobs in self._jobs.values():
            for job in jobs.values():
                self._ask_anew(job)
                self._tickets |= {} if job.grant is None else {job.id: 0}
        request = {"running": [*self._tickets, *self._released]}
        async with self._module.caller.stream("pool.jobs", request) as responses:
            async for response in responses:
                sender = sender or both.create_task(self._send())
                for news in response.json()["jobs"]:
                    if self._tickets.get(news["id"]) == news["ticket"]:
                        self._hear(self._log.table.active[news["id"]], news)
                self._heard.notify()

    def _hear(self, job: Job, news: Json) -> None:
        if "lease" in news:
            job.lease = news["lease"]
            self._sched.enqueue([job] if job.grant is None else [])
        elif "never" in news:
            self._end(job, Ending("failed", f"it can never run: {news['never']}"))
        elif job.grant is None:
            self._ask_anew(job)
        else:
            self._end(job, Ending("failed", news["lost"]))

    async def _send(self) -> None:
        while True:
            self._work.clear()
            released = self._released.copy()
            await self._log.stored()  # Or after a crash, a job that has ended would seem lost.
            wants: dict[int, Json] = {}
            for job in self._wanted.values():
                if (group := wants.get(id(job.submission))) is None:
                    group = wants[id(job.submission)] = {
                        "pools": dict(job.spec.pools),
                        "since": job.submission.t_submit,
                        "ticket": next(self._serials),
                        "ids": [],
                    }
                group["ids"].append(job.id)
                self._tickets[job.id] = group["ticket"]
            # A new claim ends the job's old lease, and no later release must be taken for its.
            sent = released.keys() | self._wanted.keys()
            self._released = {id_: None for id_ in self._released if id_ not in sent}
            self._wanted = {}
            if sent:
                request = {"release": list(released), "want": list(wants.values())}
                await self._module.caller.rpc("pool.jobs-update", request)
            await self._work.wait()


def _kind(job: Job) -> _Kind:
    return job.spec.demand, job.spec.duration_s


def waiting_reason(wants: Wants, pools: Json | None) -> str:
    if pools is None:
        return f"waits for its pools: {NO_POOL_MODULE}"
    states = (
        f"pool {name}={count} ({_state(pools[name])})" for name, count in wants if name in pools
    )
    return f"waits for {' and '.join(states) or 'its pools'}"


def _state(pool: Json) -> str:
    source = "lent by its provider" if pool.get("provided") else "usable"
    counts = f"{pool['held']} held, {pool['usable']} {source}, {pool['waiting']} waiting"
    return f"{counts}; {pool['error']}" if "error" in pool else counts
