"""The base class of schedulers: what a plugin sees, and what it can do."""

import math
import sys
from collections.abc import Mapping
from functools import cached_property
from types import FunctionType, MappingProxyType
from typing import TYPE_CHECKING

from fluxres.model import IdSet, ResourceSet
from fluxres.model.errors import describe, inert
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.model.windows import Window
from fluxres.sched.freelist import FreeList
from fluxres.sched.profile import Profile
from fluxres.sched.queue import Job, Queue
from fluxres.sched.state import Annotation, Denial, Grant, Outcome, State

if TYPE_CHECKING:
    from fluxres.model.graph import Graph

_LEAST_LIKENESS = 0.8  # Of a method's name to a hook's.


class Scheduler:
    """A plugin overrides the hooks that it needs. All attributes are up to date in every hook."""

    eager = False  # Whether to hear of ranks as they get known, without waiting for the base set.
    wants_graph = False  # Whether to fetch `graph`.

    resources = ResourceSet()  # Every known rank, up or not.
    up = EMPTY
    complete = False  # Whether the base set has come.
    missing = EMPTY  # The ranks that are still unknown.
    maintenance: tuple[Window, ...] = ()  # The windows under way or ahead, by their start.
    pools: Mapping[str, Supply] = MappingProxyType({})
    graph: "Graph | None" = None
    now = 0.0  # Seconds since the epoch, or the harness's time.

    # These are made on first use, so that a plugin's __init__ need not call ours.

    @cached_property
    def _sched_state(self) -> State:
        return State(schedules=schedules(type(self)))

    @cached_property
    def queue(self) -> Queue:
        return self._sched_state.queue

    @cached_property
    def free(self) -> FreeList:
        return self._sched_state.free

    @cached_property
    def running(self) -> dict[int, ResourceSet]:
        """Each running job's placement, with its starttime and its expiration (0 for none)."""
        return self._sched_state.running

    @cached_property
    def running_jobs(self) -> dict[int, Job]:
        """The same jobs, as they were in the queue."""
        return self._sched_state.running_jobs

    def profile(self) -> Profile:
        """The free amounts over time. Each call makes a new one, to plan on."""
        state = self._sched_state
        return Profile(state.free, state.running, self.maintenance)

    def schedule(self) -> None:
        """Start the jobs that should start now. Without this hook, a plugin only watches."""

    def on_started(self, job_id: int, placement: ResourceSet) -> None:
        """A job holds resources. It was started just now, or before this plugin was loaded."""

    def on_ended(self, job_id: int, placement: ResourceSet) -> None:
        """This job's resources are free again."""

    def on_finished(self, job: Job, outcome: Outcome) -> None:
        """How a run of this job went. It follows `on_ended`, unless the job never began to run."""

    def on_added(self, resources: ResourceSet) -> None:
        """These ranks are new, or have other resources than before."""

    def on_removed(self, ranks: IdSet) -> None:
        """These ranks are no longer in the set."""

    def on_up(self, ranks: IdSet) -> None:
        """These ranks may be used. `on_added` has been called for each of them before."""

    def on_down(self, ranks: IdSet, why: Mapping[str, IdSet]) -> None:
        """These ranks may not be used. This is called again for a rank whose causes change."""

    def start(self, job: Job, placement: ResourceSet) -> None:
        """Grant a placement. If the instance refuses it, the job is ended here and queued again."""
        if not isinstance(placement, ResourceSet):
            raise TypeError(f"cannot start job {job.id} on {placement!r}: give a ResourceSet")
        state, now = self._sched_state, self.now
        job = state.dequeue(job.id)
        state.decisions.append(Grant(job.id, placement))
        expiration = self.resources.expiration
        if job.duration_s and not 0 < expiration < now + job.duration_s:
            expiration = now + job.duration_s
        placement = ResourceSet._make((*placement[:4], now, expiration, *placement[6:]))
        state.book(job, placement)
        self.on_started(job.id, placement)

    def preempt(self, job: Job) -> None:
        """End a running job that is `preemptible`, and queue it again.

        Its resources come free later, with `on_ended`. Asking again meanwhile does nothing.
        """
        self._sched_state.preempt(job.id)

    def wake_at(self, time: float) -> None:
        """Have `schedule` called at this time. One that has come means a second from now."""
        if math.isnan(time):
            raise ValueError("cannot wake at nan: give a time, such as self.now + 60")
        if time < math.inf:
            self._sched_state.add_timer(time if time > self.now else self.now + 1)

    def annotate(self, job: Job, reason: str, t_estimate: float | None = None) -> None:
        """Say why a job waits, and when it should start. Saying the same again sends nothing."""
        self._sched_state.annotate(Annotation(job.id, reason, t_estimate))

    def deny(self, job: Job, reason: str) -> None:
        """Fail a job that waits."""
        self._sched_state.dequeue(job.id)
        self._sched_state.decisions.append(Denial(job.id, reason))

    async def serve(self, uri: str | None = None) -> None:
        """Follow the instance until it shuts down. A lost connection raises OSError."""
        from fluxres.sched.shell import serve

        warn_of_misspelled_hooks(type(self))
        await serve(self, uri, type(self).__name__.lower())

    def run(self, uri: str | None = None) -> None:
        """Call `serve` as a program's main function. A failure exits with a one-line message."""
        import asyncio

        try:
            asyncio.run(self.serve(uri))
        except OSError as error:
            raise SystemExit(f"{type(self).__name__}: {inert(describe(error))}") from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None


HOOKS = [name for name in vars(Scheduler) if name == "schedule" or name.startswith("on_")]


def schedules(plugin: type[Scheduler]) -> bool:
    """Whether a plugin starts jobs. One that does not override `schedule` only watches."""
    return plugin.schedule is not Scheduler.schedule


def warn_of_misspelled_hooks(plugin: type[Scheduler]) -> None:
    """Such a method may be a helper that the plugin calls itself, so the plugin still runs."""
    unused = [hook for hook in HOOKS if getattr(plugin, hook) is getattr(Scheduler, hook)]
    for name in dir(plugin):
        method = getattr(plugin, name, None)
        if name.lower().startswith("on") and name not in HOOKS and isinstance(method, FunctionType):
            import difflib

            for meant in difflib.get_close_matches(name.lower(), unused, 1, _LEAST_LIKENESS):
                where = f"{method.__code__.co_filename}:{method.__code__.co_firstlineno}"
                text = f"warning: {where}: {name}() is no hook: did you mean {meant}()?"
                print(inert(text), file=sys.stderr, flush=True)
