"""Dependencies (RFC 26): a job waits in DEPEND until each of its own is met, or can never be."""

import asyncio
import functools
import math
from collections.abc import Iterable

from fluxres.broker.clock import Clock
from fluxres.model.errors import InputError, quote
from fluxres.model.jobid import format_f58, parse_job_id
from fluxres.model.jobspec import Dependency
from fluxres.model.timestamp import format_time
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.groups import JobGroups
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices

MAX_DEPENDENCIES = 1000

SINGLETON, BEGIN_TIME = "singleton", "begin-time"
# Each scheme that names a job, and the word for it in Flux's descriptions.
_AFTER = {
    "afterstart": "after-start",
    "after": "after-start",
    "afterok": "after-success",
    "afternotok": "after-failure",
    "afterany": "after-finish",
    "afterexcept": "after-except",
}
_AWAITED = {
    "after-start": "start",
    "after-success": "complete",
    "after-failure": "fail",
    "after-finish": "end",
    "after-except": "end by an exception",
}
_LATEST_TIME = 2.0**37  # In the year 6325.
_CLOCK_CHECK_S = 10.0  # The wall clock may be stepped, and a timer does not follow it.


def describe_all(dependencies: Iterable[Dependency], job_name: str) -> tuple[str, ...]:
    """The descriptions that stand for a jobspec's dependencies in its events."""
    descriptions = tuple(dict.fromkeys(_describe(one, job_name) for one in dependencies))
    if len(descriptions) > MAX_DEPENDENCIES:
        raise InputError(f"a job may have up to {MAX_DEPENDENCIES} dependencies: name fewer")
    return descriptions


def _describe(dependency: Dependency, job_name: str) -> str:
    scheme, value = dependency
    if scheme in _AFTER:
        f58 = format_f58(parse_job_id(value))  # Outside UTF-8, Flux's commands write ƒ as f.
        return f"{_AFTER[scheme]}={f58.replace('ƒ', 'f') if value[0] == 'f' else f58}"
    if scheme == BEGIN_TIME:
        return f"{BEGIN_TIME}={_seconds(value):.3f}"
    if scheme != SINGLETON:
        known = ", ".join([*_AFTER, SINGLETON, BEGIN_TIME])
        raise InputError(f"no dependency {quote(scheme)}: use one of {known}")
    if not job_name:
        raise InputError("the dependency singleton goes by the job's name: give --job-name")
    return SINGLETON


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) <= _LATEST_TIME:
            return seconds
    except ValueError:
        pass
    raise InputError(f"the begin-time {quote(text)} is not a time in seconds since the epoch")


@functools.lru_cache(4096)
def antecedent_of(description: str) -> int | None:
    """The id of the job that a dependency names, if it names one."""
    kind, _, value = description.partition("=")
    return parse_job_id(value) if kind in _AWAITED else None


def explain(job: Job) -> str:
    """What a job in DEPEND waits for."""
    kind, _, value = job.dependencies[0].partition("=")
    if kind == SINGLETON:
        first = "the other jobs of its name to end"
    elif kind == BEGIN_TIME:
        first = f"its begin time, {format_time(float(value))}"
    else:
        first = f"job {parse_job_id(value)} to {_AWAITED[kind]}"
    more = len(job.dependencies) - 1
    return f"waits for {first}" + (f", and {more} more" if more else "")


def begin_time(job: Job) -> float | None:
    times = (d.partition("=")[2] for d in job.dependencies if d.startswith(BEGIN_TIME))
    return max(map(float, times), default=None)


def _obstacle(kind: str, antecedent: Job) -> str | None:
    """Why the dependency can never be met. Empty if it is met, and None while that is open."""
    if kind == "after-start" and antecedent.has_started:
        return ""
    if antecedent.state is not State.INACTIVE:
        return None
    if kind == "after-finish":
        return ""
    if kind == "after-start" or not antecedent.attempts:
        return f"it never started ({antecedent.result})"
    is_met = {
        "after-success": antecedent.result == "completed",
        "after-failure": antecedent.result != "completed",
        "after-except": antecedent.exception is not None,
    }
    return "" if is_met[kind] else f"it ended as {antecedent.result}"


def why_never(description: str, antecedent: Job) -> str:
    """Empty if the dependency is met, or may still be."""
    obstacle = _obstacle(kind := description.partition("=")[0], antecedent)
    return f"job {antecedent.id} was to {_AWAITED[kind]}, but {obstacle}" if obstacle else ""


class Dependencies:
    def __init__(self, jobs: Jobs, clock: Clock) -> None:
        self._jobs, self._clock = jobs, clock
        self._watched: set[int] = set()  # The jobs whose dependencies are in the tables below.
        self._dependents = JobGroups[int]()  # By the id of the job that they wait for.
        self._begin_times = JobGroups[float]()
        self._due: dict[int, None] = {}  # The antecedents whose dependents must be judged.
        self._has_work = asyncio.Event()

    def review(self, job: Job) -> None:
        is_waiting = job.state is State.DEPEND and bool(job.dependencies)
        if is_waiting and job.id not in self._watched:
            self._watched.add(job.id)
            self._watch(job)
        elif not is_waiting and job.id in self._watched:
            self._watched.remove(job.id)
            self._unwatch(job)
        if job.id in self._dependents and (job.state is State.INACTIVE or job.has_started):
            self._judge_soon(job.id)

    def _watch(self, job: Job) -> None:
        for description in job.dependencies:
            if (antecedent := antecedent_of(description)) is not None:
                self._dependents.add(antecedent, job)
                known = self._jobs.active.get(antecedent)
                if known is None or known.has_started:
                    self._judge_soon(antecedent)
        if (when := begin_time(job)) is not None:
            self._begin_times.add(when, job)
            self._has_work.set()

    def _unwatch(self, job: Job) -> None:
        for description in job.submission.dependencies:
            if (antecedent := antecedent_of(description)) is not None:
                self._dependents.discard(antecedent, job)
        if (when := begin_time(job)) is not None:
            self._begin_times.discard(when, job)

    def _judge_soon(self, antecedent: int) -> None:
        self._due[antecedent] = None
        self._has_work.set()

    async def run(self) -> None:
        while True:
            self._has_work.clear()
            due, self._due = self._due, {}
            async for ids in slices(due):
                found = {job.id: job for job in await self._jobs.find_all(ids)}
                for id_ in ids:
                    await self._judge_dependents(id_, found.get(id_))
            first = min(self._begin_times, default=math.inf)
            if (left_s := first - self._clock.time()) <= 0:
                await self._begin(self._begin_times.pop(first).values())
                continue
            try:
                async with asyncio.timeout(
                    min(left_s, _CLOCK_CHECK_S) if first < math.inf else None
                ):
                    await self._has_work.wait()
            except TimeoutError:
                continue

    async def _judge_dependents(self, antecedent_id: int, antecedent: Job | None) -> None:
        async for dependents in slices(list(self._dependents.get(antecedent_id, {}).values())):
            for job in dependents:
                for description in job.dependencies:
                    if job.state is State.DEPEND and antecedent_of(description) == antecedent_id:
                        self._judge(job, description, antecedent_id, antecedent)

    def _judge(self, job: Job, description: str, id_: int, antecedent: Job | None) -> None:
        kind = description.partition("=")[0]
        obstacle = _obstacle(kind, antecedent) if antecedent else "it is no longer kept"
        if obstacle:
            note = f"it waited for job {id_} to {_AWAITED[kind]}, but {obstacle}"
            lifecycle.fail(self._jobs, job, "dependency", note)
        elif obstacle is not None:
            self._jobs.post(job, ev.DependencyRemove(description))

    async def _begin(self, jobs: Iterable[Job]) -> None:
        async for some in slices(list(jobs)):
            for job in some:
                for description in job.dependencies:
                    if job.state is State.DEPEND and description.startswith(BEGIN_TIME):
                        self._jobs.post(job, ev.DependencyRemove(description))
