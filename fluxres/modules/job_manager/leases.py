"""Gets jobs their leases from the pool module, and gives them back.

A job that could start has a claim there. The scheduler is asked about it only while the claim has
an offer or a lease. When the scheduler grants it cores, the job takes the offer, and starts once
the `lease` event is posted. `modules/pool/queue.py` has the order in which claims are served.

A job stands aside, with no claim, while the nodes that it needs are down or too close to their
maintenance. Otherwise it would keep its pools from others.
"""

import asyncio
import contextlib
import errno
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from fluxres.broker.context import Context
from fluxres.client.reconnect import Retry
from fluxres.messages import pool as msg
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.model.windows import overrun, ranks_in
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.wire.typed import Struct

_NO_POOL_MODULE = "the pool module is not loaded: run 'fluxres module load pool' on rank 0"
_SOONEST_REVIEW_S = 0.1
_KEYS_PER_UPDATE = 250
_LAST_TASKS_S = 3.0  # At a shutdown. By default, tasks get SIGKILL after 2.


class _Kind(NamedTuple):
    """If one job of a kind cannot get cores, the later ones cannot either."""

    demand: Demand
    duration_s: float
    queue: str
    userid: int
    urgency: int


@dataclass
class _Group:
    """The waiting jobs of one kind."""

    kind: _Kind
    number: int
    stands_aside: bool
    jobs: dict[int, Job] = field(default_factory=dict)


class _Claim(Struct, gc=False):
    job: Job
    key: str
    ticket: int  # It comes back with the news, to tell that from the news of an earlier claim.
    is_offered: bool = False
    is_taking: bool = False


class Leases:
    def __init__(
        self, context: Context, jobs: Jobs, inventory: Inventory, may_start: Callable[[Job], bool]
    ) -> None:
        """`may_start` says whether a job waits for nothing but pools and cores."""
        self._context, self._client, self._clock = context, context.client, context.clock
        self._jobs, self._inventory, self._may_start = jobs, inventory, may_start
        self._group_of: dict[int, _Group] = {}  # By job.
        self._groups: dict[_Kind, _Group] = {}
        self._claims: dict[int, _Claim] = {}  # By job. A claim stays here when it is a lease.
        self._summaries: dict[str, str] | None = None  # By pool. None without the pool module.
        self._numbers = itertools.count(1)
        self._timer: asyncio.TimerHandle | None = None
        self._is_needed, self._has_unsent = asyncio.Event(), asyncio.Event()
        self._to_want: dict[str, msg.Want] = {}
        self._to_release: dict[str, None] = {}
        self._to_take: list[str] = []
        self._to_mark: dict[str, str] = {}
        inventory.listeners.append(lambda _: self._review_groups())
        if context.config.site.pools or jobs.settings.lingering:
            self._is_needed.set()  # There may be a lease whose release a crash has lost.

    async def check(self, submission: ev.Submission) -> None:
        if not submission.pools:
            return
        try:
            await self._client.call(msg.Check(dict(submission.pools)))
        except OSError as error:
            if error.errno == errno.ENOSYS:
                raise OSError(errno.ENOSYS, _NO_POOL_MODULE) from None
            raise OSError(errno.EOVERFLOW, f"the job can never run: {error.strerror}") from None

    # What the allocator and listings ask.

    def holds_back(self, job: Job) -> bool:
        """Whether the scheduler must not be asked about a job."""
        if not job.submission.pools:
            return False
        claim = self._claims.get(job.id)
        return claim is None or claim.key != job.lease_key or not (claim.is_offered or job.lease)

    def take(self, job: Job) -> None:
        """The job has cores. It is reviewed again when it has its lease, or has lost its offer."""
        if not (claim := self._claims[job.id]).is_taking:
            claim.is_taking = True
            self._to_take.append(claim.key)
            self._has_unsent.set()

    def explain(self, job: Job) -> Reason | None:
        if job.id not in self._claims or not self.holds_back(job):
            return None
        if (pools := self._summaries) is None:
            return Reason("waits for its pools", f": {_NO_POOL_MODULE}")
        known = [
            (f"pool {name}={n}", pools[name]) for name, n in job.submission.pools if name in pools
        ]
        if not known:
            return Reason("waits for its pools")
        (first, summary), *others = known
        more = "".join(f" and {wish} ({state})" for wish, state in others)
        return Reason(f"waits for {first}", f" ({summary}){more}")

    # Which jobs have claims.

    def review(self, job: Job) -> None:
        if not job.submission.pools:
            return
        self._is_needed.set()
        kind = _kind_of(job) if self._may_start(job) else None
        has_moved = self._regroup(job, kind)
        claim = self._claims.get(job.id)
        if job.running:
            self._claims.setdefault(job.id, _Claim(job, job.lease_key, ticket=0))
            return
        group = self._groups[kind] if kind else None
        if group and not group.stands_aside:
            if claim is None or has_moved or claim.key != job.lease_key:
                self._let_go(job)
                self._want(job, group)
        else:
            self._let_go(job)

    def _regroup(self, job: Job, kind: _Kind | None) -> bool:
        """Returns whether the job's kind has changed."""
        old = self._group_of.get(job.id)
        if kind == (old.kind if old else None):
            return False
        if old:
            del self._group_of[job.id], old.jobs[job.id]
            if not old.jobs:
                del self._groups[old.kind]
        if kind:
            if kind not in self._groups:
                self._groups[kind] = _Group(kind, next(self._numbers), self._must_stand_aside(kind))
            group = self._group_of[job.id] = self._groups[kind]
            group.jobs[job.id] = job
        return True

    def _want(self, job: Job, group: _Group) -> None:
        """A job's place is the time of its submission, however often it asks."""
        claim = self._claims[job.id] = _Claim(job, job.lease_key, next(self._numbers))
        self._to_release.pop(claim.key, None)  # A new claim ends an old one with its key.
        self._to_want[claim.key] = msg.Want(
            claim.key, claim.ticket, job.id, job.submission.pools, job.t_submit, group.number
        )
        self._has_unsent.set()

    def _let_go(self, job: Job) -> None:
        if job.lease and job.state is State.SCHED:
            self._jobs.post(job, ev.LeaseReturn())
        claim = self._claims.pop(job.id, None)
        if claim and claim.key not in self._jobs.settings.lingering:
            self.release(claim.key)

    def release(self, key: str) -> None:
        self._to_want.pop(key, None)
        self._to_release[key] = None
        self._has_unsent.set()

    def mark(self, key: str, note: str) -> None:
        """Have `pool list` say why a lease outlasts its job."""
        self._to_mark[key] = note
        self._has_unsent.set()

    def _review_groups(self) -> None:
        for kind, group in self._groups.items():
            if group.stands_aside != self._must_stand_aside(kind):
                group.stands_aside = not group.stands_aside
                for job in group.jobs.values():
                    self._jobs.review_soon(job)

    def _must_stand_aside(self, kind: _Kind) -> bool:
        state, now = self._inventory.now, self._clock.time()
        delays = (window.start - kind.duration_s - now for window in state.maintenance)
        self._review_groups_after(min((s for s in delays if s >= 0), default=math.inf))
        closing = ranks_in(overrun(state.maintenance, now, kind.duration_s, kind.userid))
        return bool(shortfall(kind.demand, state.resources.select(state.up - closing)))

    def _review_groups_after(self, delay_s: float) -> None:
        """With no news of resources, time alone makes a job too long to fit before a window."""
        loop = asyncio.get_running_loop()
        due = loop.time() + max(delay_s, _SOONEST_REVIEW_S)
        if due < (self._timer.when() if self._timer else math.inf):
            self.close()
            self._timer = loop.call_at(due, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._review_groups()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    # The session with the pool module.

    async def follow(self) -> None:
        await self._is_needed.wait()
        retry = Retry(give_up_s=math.inf, every_error=True)
        while True:
            async with retry:
                await self._client.rpc("pool.ping")
                await self._keep_session()

    async def _keep_session(self) -> NoReturn:
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._read(tasks)
        except* OSError:  # The pool module is being reloaded.
            pass
        if self._summaries is not None:
            self._summaries = None
            self._ask_all_anew()
        raise OSError(errno.ENOSYS, _NO_POOL_MODULE)

    def _ask_all_anew(self) -> None:
        """Claims end with their session. So do the leases of the jobs that do not run."""
        for claim in list(self._claims.values()):
            if not claim.job.running:
                self._let_go(claim.job)
                self._jobs.review_soon(claim.job)

    async def _read(self, tasks: asyncio.TaskGroup) -> None:
        """The leases that may be in use are kept, and so are those whose end may not be on disk."""
        running = [job for job in self._jobs.running.values() if job.submission.pools]
        keep = [*self._to_release, *self._jobs.settings.lingering]
        keep += [claim.key for claim in self._claims.values() if claim.key not in self._to_want]
        for job in running:
            self._claims[job.id] = _Claim(job, job.lease_key, ticket=0)
        request = msg.FollowJobs([*dict.fromkeys([*keep, *(job.lease_key for job in running)])])
        sender = None
        async with self._client.call_stream(request) as responses:
            async for response in responses:
                sender = sender or tasks.create_task(self._send())
                self._summaries = response.pools
                for news in response.jobs:
                    claim = self._claims.get(msg.job_of(news.key))
                    if claim and (claim.key, claim.ticket) == (news.key, news.ticket):
                        self._hear(claim, news)
        raise OSError(errno.ENOSYS, _NO_POOL_MODULE)

    def _hear(self, claim: _Claim, news: msg.JobNews) -> None:
        job = claim.job
        if job.state > State.RUN or claim.key != job.lease_key:  # Its review is still to come.
            return
        claim.is_offered, claim.is_taking = news.is_offered, False
        if news.never:
            lifecycle.fail(self._jobs, job, "alloc", f"it can never run: {news.never}")
        elif news.lost and job.running:
            lifecycle.fail(self._jobs, job, "lease", news.lost)
        elif news.lost:
            self._let_go(job)
        elif news.items and not job.lease:
            self._jobs.post(job, ev.Lease(news.items, news.fence))
        self._jobs.review_soon(job)

    async def _send(self) -> None:
        while True:
            self._has_unsent.clear()
            ended = list(itertools.islice(self._to_release, _KEYS_PER_UPDATE))
            if ended:  # After a crash, no job may count as running whose items another has got.
                await self._jobs.log.stored()
            release = [key for key in ended if key in self._to_release]
            keys = list(itertools.islice(self._to_want, _KEYS_PER_UPDATE))
            want = [self._to_want.pop(key) for key in keys]
            update = msg.UpdateJobs(release, want, self._to_take, self._to_mark)
            self._to_take, self._to_mark = [], {}
            for key in release:
                del self._to_release[key]
            await self._client.call(update)
            if not (self._to_want or self._to_release):
                await self._has_unsent.wait()

    async def end_borrowers(self) -> None:
        """At a shutdown, providers get their items back before the other ranks hear of it."""
        if not self._context.lifecycle.ends_instance:
            return
        pools = self._context.config.site.pools
        lent = {name.lower() for name, pool in pools.items() if pool.provider}
        jobs = [
            job for job in self._jobs.running.values() if lent & dict(job.submission.pools).keys()
        ]
        for job in (job for job in jobs if not job.exception):
            self._jobs.post(job, ev.JobException("lease", 0, "the instance shut down"))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_TASKS_S):
                for job in jobs:
                    await self._jobs.until_ended(job)


def _kind_of(job: Job) -> _Kind:
    asked = job.submission
    return _Kind(asked.demand, asked.duration_s, asked.queue, job.userid, job.urgency)
