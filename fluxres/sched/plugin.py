"""The scheduler base class: what a plugin sees, and what it can do. No I/O and no clock."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from fluxres.model import IdSet, ResourceSet
from fluxres.model.errors import describe, inert
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.model.windows import Window
from fluxres.sched.freelist import FreeList
from fluxres.sched.queue import Job, Queue

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class Grant(NamedTuple):
    id: int
    placement: ResourceSet


class Annotation(NamedTuple):
    id: int
    reason: str
    t_estimate: float | None


class Denial(NamedTuple):
    id: int
    reason: str


Decision = Grant | Annotation | Denial


class Scheduler:
    """Override the hooks that you need. The attributes are up to date before any is called."""

    eager = False  # Whether to hear of ranks as they get known, without waiting for the base set.
    wants_graph = False  # Whether to fetch `graph`.

    resources = ResourceSet()  # Every known rank, up or not.
    up = EMPTY
    complete = False  # Whether the base set has come.
    missing = EMPTY  # The ranks that are still unknown.
    maintenance: tuple[Window, ...] = ()  # Those that are under way or ahead, by their start.
    pools: Mapping[str, Supply] = MappingProxyType({})
    graph: "Graph | None" = None
    now = 0.0  # Seconds since the epoch, or the harness's time.

    # These are made on first use, so that a plugin's __init__ need not call ours.

    @cached_property
    def queue(self) -> Queue:
        return Queue()

    @cached_property
    def free(self) -> FreeList:
        return FreeList()

    @cached_property
    def running(self) -> dict[int, ResourceSet]:
        """Each running job's placement, with its starttime and its expiration (0 for none)."""
        return {}

    @cached_property
    def _decisions(self) -> list[Decision]:
        return []

    @cached_property
    def _annotations(self) -> dict[int, Annotation]:
        return {}

    def schedule(self) -> None:
        """Start the jobs that should start now. Without this hook, a plugin only watches."""

    def on_started(self, job_id: int, placement: ResourceSet) -> None:
        """This job holds resources: it was started just now, or before this plugin was."""

    def on_ended(self, job_id: int, placement: ResourceSet) -> None:
        """This job's resources are free again."""

    def on_added(self, resources: ResourceSet) -> None:
        """These ranks are new, or have other resources than before."""

    def on_removed(self, ranks: IdSet) -> None:
        """These ranks are no longer in the set."""

    def on_up(self, ranks: IdSet) -> None:
        """These ranks may be used. Each has been through `on_added`."""

    def on_down(self, ranks: IdSet, why: Mapping[str, IdSet]) -> None:
        """These ranks may not be used. Called again for a rank whose causes change."""

    def start(self, job: Job, placement: ResourceSet) -> None:
        """Grant any placement. If the instance refuses it, the job ends here and comes again."""
        if not isinstance(placement, ResourceSet):
            raise TypeError(f"cannot start job {job.id} on {placement!r}: give a ResourceSet")
        self._dequeue(job.id)
        self._decisions.append(Grant(job.id, placement))
        ends = (job.duration_s and self.now + job.duration_s, self.resources.expiration)
        expiration = min(filter(None, ends), default=0.0)
        self._book(job.id, placement._replace(starttime=self.now, expiration=expiration))

    def annotate(self, job: Job, reason: str, t_estimate: float | None = None) -> None:
        """Say why a job waits, and when it should start. A repeat sends nothing."""
        self._check_queued(job.id)
        if self._annotations.get(job.id) != (annotation := Annotation(job.id, reason, t_estimate)):
            self._annotations[job.id] = annotation
            self._decisions.append(annotation)

    def deny(self, job: Job, reason: str) -> None:
        """Fail a job that waits."""
        self._dequeue(job.id)
        self._decisions.append(Denial(job.id, reason))

    async def serve(self, uri: str | None = None) -> None:
        """Follow the instance until it shuts down. A lost connection raises OSError."""
        from fluxres.sched.shell import serve

        await serve(self, uri, type(self).__name__.lower())

    def run(self, uri: str | None = None) -> None:
        """`serve`, as a program's main function: a failure exits with one line."""
        import asyncio

        try:
            asyncio.run(self.serve(uri))
        except OSError as error:
            raise SystemExit(f"{type(self).__name__}: {inert(describe(error))}") from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None

    def _check_queued(self, job_id: int) -> None:
        if not self.queue.get(job_id):
            raise ValueError(f"job {job_id} is not waiting: take jobs from self.queue")

    def _dequeue(self, job_id: int) -> None:
        self._check_queued(job_id)
        self.queue.remove(job_id)
        self._annotations.pop(job_id, None)

    def _book(self, job_id: int, placement: ResourceSet) -> None:
        self.running[job_id] = placement
        self.free.book(job_id, placement)
        self.on_started(job_id, placement)


def schedules(plugin: type[Scheduler]) -> bool:
    return plugin.schedule is not Scheduler.schedule
