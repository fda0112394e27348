"""The base class of schedulers: what a plugin sees, and what it can do."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

from fluxres.model import IdSet, ResourceSet
from fluxres.model.errors import describe, inert
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.model.windows import Window
from fluxres.sched.freelist import FreeList
from fluxres.sched.queue import Job, Queue
from fluxres.sched.state import Annotation, Denial, Grant, State

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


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

    def schedule(self) -> None:
        """Start the jobs that should start now. Without this hook, a plugin only watches."""

    def on_started(self, job_id: int, placement: ResourceSet) -> None:
        """A job holds resources. It was started just now, or before this plugin was loaded."""

    def on_ended(self, job_id: int, placement: ResourceSet) -> None:
        """This job's resources are free again."""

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
        self._sched_state.dequeue(job.id)
        self._sched_state.decisions.append(Grant(job.id, placement))
        ends = (job.duration_s and self.now + job.duration_s, self.resources.expiration)
        expiration = min(filter(None, ends), default=0.0)
        placement = placement._replace(starttime=self.now, expiration=expiration)
        self._sched_state.book(job.id, placement)
        self.on_started(job.id, placement)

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


def schedules(plugin: type[Scheduler]) -> bool:
    """Whether a plugin starts jobs. One that does not override `schedule` only watches."""
    return plugin.schedule is not Scheduler.schedule
