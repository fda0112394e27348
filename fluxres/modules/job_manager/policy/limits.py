"""Limits on the work of each user and account.

A job that would take its user or account over a limit is kept from the scheduler. Jobs that are
alike stand in one line, and as many of each line are let through as could start under the limits.
Several lines may be let through for the same room, so each grant is checked once more. That way a
job that waits for busy nodes does not hold up its user's other jobs.
"""

import asyncio
import contextlib
import errno
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fluxres.broker.context import Config
from fluxres.config.policy import JobPolicy, Limits
from fluxres.model.errors import InputError
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.events import Submission
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.modules.job_manager.table import Owner
from fluxres.process.users import user_name

# Under fair share, the scheduler sees this many jobs of a line. Only they need new priorities.
FRONT_JOBS = 256

_KEYS = ("max-running-jobs", "max-cores", "max-gpus")


class _Amounts(NamedTuple):
    jobs: int
    cores: int
    gpus: int


class _Scope(NamedTuple):
    """The jobs that share limits."""

    name: str
    limits: Limits

    @property
    def most(self) -> _Amounts:
        return _Amounts(self.limits.running_jobs, self.limits.cores, self.limits.gpus)


@dataclass
class _Line:
    kind: Hashable  # What its jobs have in common.
    scopes: list[_Scope]
    need: _Amounts  # Of one job. A grant of whole nodes corrects it.
    front: OrderedDict[int, Job] = field(default_factory=OrderedDict)  # These are let through.
    rest: OrderedDict[int, Job] = field(default_factory=OrderedDict)
    reason: Reason | None = None  # Why the rest waits.

    @property
    def first(self) -> Job:
        return next(iter((self.front or self.rest).values()))


def _scopes_of(policy: JobPolicy, owner: Owner) -> list[_Scope]:
    user = f"user {user_name(owner.userid)}"
    scopes = [_Scope(user, policy.user(owner.userid).limits)]
    for name in policy.lineage(owner.queue):
        if queue := policy.queues.get(name):
            scopes.append(_Scope(f"{user} in queue {name}", queue.user_limits))
    if account := policy.accounts.get(owner.account):
        scopes.append(_Scope(f"account {owner.account}", account.limits))
    return [scope for scope in scopes if scope.limits != Limits()]


def _need_of(submission: Submission) -> _Amounts:
    return _Amounts(1, submission.slots * submission.cores, submission.slots * submission.gpus)


def _excess(scopes: list[_Scope], need: _Amounts) -> str:
    """The limit that one job is over by itself, if there is one."""
    for scope in scopes:
        for key, count, most in zip(_KEYS[1:], need[1:], scope.most[1:], strict=True):
            if 0 <= most < count:
                return f"it needs {count} {key[4:]}, and {key} of {scope.name} is {most}"
    return ""


class UsageLimits:
    def __init__(
        self,
        config: Config,
        jobs: Jobs,
        may_start: Callable[[Job], bool],
        priority_of: Callable[[Job], int],
    ) -> None:
        """`may_start` says whether a job's state and its queue let it start."""
        self._config, self._jobs = config, jobs
        self._may_start, self._priority_of = may_start, priority_of
        self._arriving = Counter[Owner]()  # Jobs that are accepted, and not stored yet.
        self._is_due = False
        self._reset()

    def _reset(self) -> None:
        policy = self._policy = self._config.site.policy
        limits = [policy.any_user.limits, *(user.limits for user in policy.users.values())]
        limits += [queue.user_limits for queue in policy.queues.values()]
        self._is_on = policy.weights is not None or set(limits) != {Limits()}
        self._is_on |= any(account.limits != Limits() for account in policy.accounts.values())
        self._lines: dict[Hashable, _Line] = {}
        self._line_of: dict[int, _Line] = {}  # By job that waits.
        self._booked: dict[int, tuple[list[_Scope], _Amounts]] = {}  # By running job.
        self._used = Counter[tuple[str, str]]()  # By the scope's name and the key.
        for job in self._jobs.running.values() if self._is_on else ():
            held = job.attempts[-1].held
            self._book(job, _scopes_of(policy, Owner.of(job)), _Amounts(1, held.ncores, held.ngpus))

    async def follow_config(self) -> None:
        while True:
            await self._config.reloaded.wait()
            if self._config.site.policy != self._policy:
                self._reset()
                for job in self._jobs.active.values():
                    self._jobs.review_soon(job)

    @contextlib.contextmanager
    def making_room(
        self, submission: Submission, userid: int, moved: Job | None = None
    ) -> Iterator[None]:
        """Refuse jobs that are over a limit. Otherwise count them while the block stores them.

        `moved` is a job that only changes its queue.
        """
        owner, count = Owner(userid, submission.account, submission.queue), submission.count
        scopes = _scopes_of(self._policy, owner) if self._is_on else []
        if moved:
            old, count = _scopes_of(self._policy, Owner.of(moved)), 1
            scopes = [scope for scope in scopes if scope not in old]
        if excess := _excess(scopes, _need_of(submission)):
            raise InputError(f"the job can never run: {excess}")
        for scope in scopes:
            self._check_active(scope, count)
        self._arriving[owner] += count
        try:
            yield
        finally:
            self._arriving -= {owner: count}

    def _check_active(self, scope: _Scope, count: int) -> None:
        if (most := scope.limits.active_jobs) < 0:
            return
        owners = (self._jobs.log.state.owners + self._arriving).items()
        active = sum(n for owner, n in owners if scope in _scopes_of(self._policy, owner))
        if active + count > most:
            text = f"{scope.name} would have {active + count} jobs queued or running"
            raise OSError(
                errno.EDQUOT, f"{text}, and max-active-jobs is {most}: submit fewer, or wait"
            )

    def lets_start(self, job: Job) -> bool:
        """Whether a job waits for nothing but resources."""
        if not self._is_on:
            return self._may_start(job)
        line = self._line_of.get(job.id)
        return line is not None and job.id in line.front and self._may_start(job)

    def explain(self, job: Job) -> Reason | None:
        """None unless the job waits for a limit."""
        line = self._line_of.get(job.id)
        return line.reason if line and job.id in line.rest else None

    def book(self, job: Job, ncores: int, ngpus: int) -> bool:
        """Count a grant, unless it is over a limit. Then the job must wait again."""
        if not self._is_on:
            return True
        line, amounts = self._line_of[job.id], _Amounts(1, ncores, ngpus)
        self._share_out_soon()
        if excess := _excess(line.scopes, amounts):
            lifecycle.fail(self._jobs, job, "alloc", f"it can never run: {excess}")
            return False
        line.need = amounts
        if self._room_for(line, self._used)[0]:
            self._book(job, line.scopes, amounts)
            return True
        self._move_front(line, 0)
        return False

    def _book(self, job: Job, scopes: list[_Scope], amounts: _Amounts) -> None:
        self._booked[job.id] = scopes, amounts
        self._used.update(_tally(scopes, amounts))

    def review(self, job: Job) -> None:
        if not self._is_on:
            return
        if not job.running and (booked := self._booked.pop(job.id, None)):
            self._used.subtract(_tally(*booked))
            self._share_out_soon()
        if job.running and (rest := job.running.rest) and (booked := self._booked.get(job.id)):
            self._used.subtract(_tally(*booked))  # It has given nodes back.
            self._book(job, booked[0], _Amounts(1, rest.ncores, rest.ngpus))
            self._share_out_soon()
        asked, kind = job.submission, None
        if self._may_start(job):
            kind = Owner.of(job), job.urgency, asked.demand, asked.duration_s, asked.pools
        old = self._line_of.get(job.id)
        if kind == (old.kind if old else None):
            return
        self._share_out_soon()
        if old:
            del self._line_of[job.id], (old.front if job.id in old.front else old.rest)[job.id]
            if not (old.front or old.rest):
                del self._lines[old.kind]
        if kind:
            if kind not in self._lines:
                scopes = _scopes_of(self._policy, Owner.of(job))
                self._lines[kind] = _Line(kind, scopes, _need_of(asked))
            line = self._line_of[job.id] = self._lines[kind]
            line.rest[job.id] = job
            if job.id < next(iter(line.rest)):  # It was held or requeued, and keeps its place.
                line.rest.move_to_end(job.id, last=False)

    def review_priorities(self) -> None:
        """Fair shares or ages have changed."""
        for line in self._lines.values():
            if line.front and line.first.priority != self._priority_of(line.first):
                self._share_out_soon()
                for job in line.front.values():
                    self._jobs.review_soon(job)

    def _share_out_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._share_out)

    def _share_out(self) -> None:
        """The first job of each scope has its cores and GPUs kept for it, or it could starve."""
        self._is_due, taken, kept = False, self._used.copy(), set[tuple[str, str]]()
        lines = list(self._lines.values())
        if any(line.scopes for line in lines):
            lines.sort(key=lambda line: (-self._priority_of(line.first), line.first.id))
        for line in lines:
            room, line.reason = self._room_for(line, taken)
            self._move_front(line, min(room, FRONT_JOBS) if self._policy.weights else room)
            if line.scopes and not _excess(line.scopes, line.need):
                for place, count in _tally(line.scopes, line.need._replace(jobs=0)).items():
                    taken[place] += 0 if place in kept else count
                    kept.add(place)

    def _room_for(
        self, line: _Line, taken: Counter[tuple[str, str]]
    ) -> tuple[float, Reason | None]:
        """How many more jobs of the line could start, and why no more."""
        room, reason = math.inf, None
        for scope in line.scopes:
            for key, count, most in zip(_KEYS, line.need, scope.most, strict=True):
                if count and most >= 0 and (fit := (most - taken[scope.name, key]) // count) < room:
                    used = self._used[scope.name, key]
                    gist = f"waits for {key} of {scope.name}, which is {most}"
                    room, reason = fit, Reason(gist, f": {used} in use, and it needs {count}")
        return max(room, 0), reason if room <= 0 else None

    def _move_front(self, line: _Line, length: float) -> None:
        while len(line.front) > length:
            job_id, job = line.front.popitem()
            line.rest[job_id] = job
            line.rest.move_to_end(job_id, last=False)
            self._jobs.review_soon(job)
        while line.rest and len(line.front) < length:
            job_id, job = line.rest.popitem(last=False)
            line.front[job_id] = job
            self._jobs.review_soon(job)


def _tally(scopes: list[_Scope], amounts: _Amounts) -> dict[tuple[str, str], int]:
    return {
        (scope.name, key): count
        for scope in scopes
        for key, count in zip(_KEYS, amounts, strict=True)
        if count
    }
