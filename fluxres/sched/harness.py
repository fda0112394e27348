"""Runs a plugin in virtual time, with no broker, and checks each grant as an instance would."""

import heapq
import math
from bisect import insort
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from fluxres.client.view import ResourceUpdate
from fluxres.model import Hostlist, IdSet, ResourceSet, Shape
from fluxres.model.constraint import Constraint, parse_query
from fluxres.model.idset import EMPTY
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.model.shape import Domain
from fluxres.model.size import parse_size
from fluxres.model.windows import Window, overrun, ranks_in
from fluxres.sched.driver import Driver
from fluxres.sched.grantcheck import GrantChecker
from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import DEFAULT_PRIORITY, Job
from fluxres.sched.state import Annotation, Denial, Grant

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class Start(NamedTuple):
    time: float
    placement: ResourceSet


def cluster(
    nodes: int = 1, *, cores: int, gpus: int = 0, memory: str = "", sockets: int = 0
) -> ResourceSet:
    """Make equal nodes named n0, n1 and so on. Their sockets share the cores and GPUs evenly."""

    def part(total: int, socket: int) -> IdSet:
        return IdSet(range(total * socket // sockets, total * (socket + 1) // sockets))

    domains = tuple(Domain(part(cores, socket), part(gpus, socket)) for socket in range(sockets))
    shape = Shape(IdSet.below(cores), IdSet.below(gpus), sockets=domains)
    named = Nodes.numbered(Hostlist.parse(f"n[0-{nodes - 1}]"))
    sizes = {parse_size(memory): named.ranks} if memory else {}
    return ResourceSet(named, {shape: named.ranks}, sizes)


class Harness:
    """Time starts at 0, with every rank up. The plugin schedules only in `advance` and `run`."""

    def __init__(
        self, plugin: Scheduler, resources: ResourceSet, graph: "Graph | None" = None
    ) -> None:
        self.now = 0.0
        self.starts: dict[int, Start] = {}  # By job id, in the order of starting.
        self.reasons: dict[int, str] = {}  # The latest annotation of each job.
        self.denied: dict[int, str] = {}
        self._driver, self._checker = Driver(plugin), GrantChecker(resources)
        self._resources, self._up = resources, EMPTY
        self._waiting: dict[int, tuple[Job, float]] = {}  # Each job with how long it will run.
        self._running: set[int] = set()
        self._ends: list[tuple[float, int]] = []
        self._last_id = 0
        self._windows: list[Window] = []  # The windows that have not ended, by their start.
        self._window_ids = count(1)
        plugin.graph = graph if plugin.wants_graph else None
        self._set_up(resources.ranks, added=resources.ranks)

    @property
    def queued(self) -> list[int]:
        return list(self._waiting)

    @property
    def running(self) -> list[int]:
        return sorted(self._running)

    def submit(
        self,
        run_s: float = math.inf,
        *,
        slots: int = 0,
        nodes: int = 0,
        cores: int = 1,
        gpus: int = 0,
        memory: str = "",
        exclusive: bool = False,
        requires: str = "",
        duration_s: float = 0.0,
        priority: int = DEFAULT_PRIORITY,
    ) -> int:
        """Queue a job that will run for `run_s` or until its limit, and return its id."""
        slots = slots or nodes or 1
        if (nodes and slots % nodes) or (exclusive and not nodes):
            raise ValueError("give a number of nodes that divides the slots: `exclusive` needs one")
        size = parse_size(memory) if memory else 0
        constraint = parse_query(requires) if requires else Constraint()
        demand = Demand(slots, cores, gpus, size, nodes, exclusive, constraint)
        self._last_id += 1
        job = Job(self._last_id, demand, duration_s, priority, t_submit=self.now)
        self._waiting[job.id] = job, min(run_s, duration_s or math.inf)
        self._driver.submit(job)
        return job.id

    def cancel(self, job_id: int) -> None:
        """End a job now, whether it waits or runs."""
        self._waiting.pop(job_id, None)
        self._driver.cancel(job_id)
        if job_id in self._running:
            self._running.remove(job_id)
            self._checker.release(job_id)
            self._driver.free(job_id)

    def drain(self, targets: str) -> None:
        """Take ranks or hosts, such as "0-3" or "n[0-3]", out of service."""
        self._set_up(self._up - self._resources.nodes.resolve(targets))

    def undrain(self, targets: str) -> None:
        self._set_up(self._up | self._resources.nodes.resolve(targets))

    def maintain(self, targets: str, start: float, end: float) -> None:
        """Plan a maintenance window.

        No job may start that would run into it. Jobs that run already go on.
        """
        if end <= max(start, self.now):
            raise ValueError(f"a window cannot end at {end:g} s: give an end after start and now")
        ranks = self._resources.nodes.resolve(targets)
        window = Window(next(self._window_ids), ranks, start, end)
        insort(self._windows, window, key=lambda window: window.start)
        self._set_up(self._up)

    def advance(self, seconds: float = 0.0) -> None:
        """Let time pass. The plugin schedules now, and whenever a job or a window ends."""
        until = self.now + seconds
        self._run_until(until)
        self._set_time(until)

    def run(self) -> None:
        """Let time pass until every job and window that has an end has reached it."""
        self._run_until(math.inf)

    def _run_until(self, until: float) -> None:
        self._decide()
        while (time := self._next_event()) <= until and time < math.inf:
            self._set_time(time)
            while self._ends and self._ends[0][0] == time:
                self.cancel(heapq.heappop(self._ends)[1])
            if any(window.end <= time for window in self._windows):
                self._windows = [window for window in self._windows if window.end > time]
                self._set_up(self._up)
            self._decide()

    def _next_event(self) -> float:
        while self._ends and self._ends[0][1] not in self._running:
            heapq.heappop(self._ends)
        job_end = self._ends[0][0] if self._ends else math.inf
        return min(job_end, self._driver.next_pass, *(window.end for window in self._windows))

    def _set_time(self, now: float) -> None:
        self.now = now
        self._driver.set_time(now)

    def _decide(self) -> None:
        for decision in self._driver.decide():
            match decision:
                case Grant(job_id, placement):
                    self._start(job_id, placement)
                case Annotation(job_id, reason, _):
                    self.reasons[job_id] = reason
                case Denial(job_id, reason):
                    del self._waiting[job_id]
                    self.denied[job_id] = reason

    def _start(self, job_id: int, placement: ResourceSet) -> None:
        job, run_s = self._waiting.pop(job_id)
        late = ranks_in(overrun(self._windows, self.now, job.duration_s)) & placement.ranks
        fault = late and "it would run into maintenance"
        if fault := fault or self._checker.admit(job, placement, self._up):
            raise AssertionError(
                f"at {self.now:g} s, job {job_id} was granted {placement}: {fault}"
            )
        self.starts[job_id] = Start(self.now, placement)
        self._running.add(job_id)
        if run_s < math.inf:
            heapq.heappush(self._ends, (self.now + run_s, job_id))

    def _set_up(self, up: IdSet, added: IdSet = EMPTY) -> None:
        before, self._up = self._up, up
        drained = self._resources.ranks - up
        why = {"drained": drained} if drained else {}
        changes = added, EMPTY, up - before, before - up
        windows = tuple(self._windows)
        self._driver.update(
            ResourceUpdate(self._resources, up, why, True, EMPTY, *changes, windows)
        )
