"""Runs a plugin in virtual time, with no broker, and checks each grant as an instance would."""

import heapq
import math
from bisect import insort
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from fluxres.client.view import ResourceUpdate
from fluxres.model import Hostlist, IdSet, ResourceSet, Shape
from fluxres.model.constraint import Constraint, parse_query
from fluxres.model.idset import EMPTY
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.model.priority import MAX_PRIORITY
from fluxres.model.shape import Domain
from fluxres.model.size import parse_size
from fluxres.model.windows import Window, overrun
from fluxres.sched.driver import Driver
from fluxres.sched.grantcheck import GrantChecker
from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import DEFAULT_PRIORITY, NO_ATTRIBUTES, Job
from fluxres.sched.state import Annotation, Denial, Grant, Preemption, Result

if TYPE_CHECKING:
    from fluxres.model.graph import Graph

_MAX_PREEMPTIONS_AT_ONCE = 100  # Of one job, with no time between them.
_MAX_IDLE_PASSES = 100_000


class BadDecisionError(AssertionError):
    """The plugin has decided something that an instance would refuse."""


class Start(NamedTuple):
    time: float
    placement: ResourceSet


class Run(NamedTuple):
    """One run of a job that has ended. A job that is requeued has several."""

    job: Job
    t_start: float
    t_end: float
    result: Result
    placement: ResourceSet


class _Work(NamedTuple):
    job: Job
    run_s: float
    result: Result


def cluster(
    nodes: int = 1, *, cores: int, gpus: int = 0, memory: str = "", sockets: int = 0
) -> ResourceSet:
    """Make equal nodes named n0, n1 and so on. Their sockets share the cores and GPUs evenly."""
    for name, number, least in [("nodes", nodes, 1), ("cores", cores, 1), ("gpus", gpus, 0)]:
        _check_count(name, number, least)
    _check_count("sockets", sockets, 0, cores)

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
        self.runs: list[Run] = []  # In the order of ending.
        self.reasons: dict[int, str] = {}  # The latest annotation of each job.
        self.denied: dict[int, str] = {}
        self._driver, self._checker = Driver(plugin), GrantChecker(resources)
        self._resources, self._up = resources, EMPTY
        self._waiting: dict[int, _Work] = {}
        self._running: dict[int, tuple[_Work, Start, float]] = {}  # With the time of its end.
        self._ends: list[
            tuple[float, int]
        ] = []  # A heap, with entries of runs that were cut short.
        self._preemptions: dict[int, int] = {}  # How often each job was preempted at this time.
        self._last_id = 0
        self._windows: list[Window] = []  # The windows that have not ended, by their start.
        self._window_ids = count(1)
        plugin.graph = graph if plugin.wants_graph else None
        self._set_up(resources.ranks, added=resources.ranks)

    @property
    def queued(self) -> list[int]:
        return list(self._waiting)

    @property
    def is_over(self) -> bool:
        """Whether no job waits, or nothing is to come but the plugin's timers."""
        return not (self._waiting and (self._ends or self._windows))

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
        userid: int = 0,
        queue: str = "",
        preemptible: bool = False,
        attributes: Mapping[str, Any] = NO_ATTRIBUTES,
        fails: bool = False,
    ) -> int:
        """Queue a job that will run for `run_s` or until its limit, and return its id."""
        for name, number in [("slots", slots), ("nodes", nodes), ("gpus", gpus)]:
            _check_count(name, number, 0)
        _check_count("cores", cores, 1)
        _check_count("priority", priority, 0, MAX_PRIORITY)
        _check_seconds("run_s", run_s, endless=True)
        _check_seconds("duration_s", duration_s, endless=True)
        slots = slots or nodes or 1
        if (nodes and slots % nodes) or (exclusive and not nodes):
            raise ValueError("give a number of nodes that divides the slots: `exclusive` needs one")
        size = parse_size(memory) if memory else 0
        constraint = parse_query(requires) if requires else Constraint()
        demand = Demand(slots, cores, gpus, size, nodes, exclusive, constraint)
        limit_s = duration_s if duration_s < math.inf else 0.0
        who = userid, self.now, queue, preemptible, attributes
        job = Job(self._last_id + 1, demand, limit_s, priority, *who)
        self.enqueue(job, run_s, "failed" if fails else "completed")
        return job.id

    def enqueue(self, job: Job, run_s: float, result: Result = "completed") -> None:
        """Like `submit`, for a job that is ready made. Its id must be new."""
        if 0 < job.duration_s < run_s:
            run_s, result = job.duration_s, "timeout"
        self._last_id = max(self._last_id, job.id)
        self._waiting[job.id] = _Work(job, run_s, result)
        self._driver.submit(job)

    def prioritize(self, job_id: int, priority: int) -> None:
        """Change the priority of a job that waits."""
        _check_count("priority", priority, 0, MAX_PRIORITY)
        if work := self._waiting.get(job_id):
            self._waiting[job_id] = work._replace(job=work.job._replace(priority=priority))
            self._driver.prioritize(job_id, priority)

    def cancel(self, job_id: int) -> None:
        """End a job now, whether it waits or runs."""
        if not 0 < job_id <= self._last_id:
            raise ValueError(f"there is no job {job_id}: give an id that submit has returned")
        if self._waiting.pop(job_id, None):
            self._driver.cancel(job_id)
        elif job_id in self._running:
            self._end(job_id, "canceled")

    def fail(self, targets: str) -> None:
        """Take ranks out of service, and end their jobs. Those that allow it are queued again."""
        ranks = self._resources.nodes.resolve(targets)
        self._set_up(self._up - ranks)
        for job_id, (work, start, _) in list(self._running.items()):
            if not ranks.isdisjoint(start.placement.ranks):
                self._end(job_id, "requeued" if work.job.preemptible else "failed")

    def grow(self, resources: ResourceSet) -> None:
        """Add ranks, which are up at once."""
        if known := resources.ranks & self._resources.ranks:
            raise ValueError(f"the ranks {known} are there already: add only new ones")
        self._resources = self._resources.updated(resources)
        self._checker.set_resources(self._resources)
        self._set_up(self._up | resources.ranks, added=resources.ranks)

    def drain(self, targets: str) -> None:
        """Take ranks or hosts, such as "0-3" or "n[0-3]", out of service."""
        self._set_up(self._up - self._resources.nodes.resolve(targets))

    def undrain(self, targets: str) -> None:
        self._set_up(self._up | self._resources.nodes.resolve(targets))

    def maintain(self, targets: str, start: float, end: float, users: Iterable[int] = ()) -> None:
        """Plan a maintenance window, or with `users`, a reservation for them.

        No other job may start that would run into it. Jobs that run already go on.
        """
        _check_seconds("start", start)
        if not end > max(start, self.now):
            raise ValueError(f"a window cannot end at {end:g} s: give an end after start and now")
        ranks = self._resources.nodes.resolve(targets)
        window = Window(next(self._window_ids), ranks, start, end, users=tuple(users))
        insort(self._windows, window, key=lambda window: window.start)
        self._set_up(self._up)

    def advance(self, seconds: float = 0.0) -> None:
        """Let time pass. The plugin schedules now, and whenever a job or a window ends."""
        _check_seconds("seconds", seconds)
        self._run_before(until := self.now + seconds)
        is_due = self._next_event() == until
        self._go_to(until)
        if is_due:
            self._run_before(until)

    def skip_to(self, time: float) -> None:
        """Like `advance`, but stop before the pass at `time`, which then sees what is added."""
        if not time >= self.now:
            raise ValueError(f"cannot go back to {time:g} s: it is {self.now:g} s already")
        self._run_before(time)
        self._go_to(time)

    def _run_before(self, time: float) -> None:
        """Schedule now, and at each event before `time`. A job may end as it starts."""
        self._decide()
        while (due := self._next_event()) < time or due == self.now:
            self._go_to(due)
            self._decide()

    def run(self) -> None:
        """Let time pass until every job and window that has an end has reached it.

        It also waits for the plugin's timers while jobs wait, unless very many start no job.
        """
        self._decide()
        idle_passes = 0
        while (due := self._next_event()) < math.inf and idle_passes < _MAX_IDLE_PASSES:
            if not (self._ends or self._windows or self._waiting):
                break
            idle_passes = 0 if self._ends else idle_passes + 1
            self._go_to(due)
            self._decide()

    def _next_event(self) -> float:
        ends, due = self._ends, self._driver.next_pass
        while ends and not self._is_end(*ends[0]):
            heapq.heappop(ends)
        if ends and ends[0][0] < due:
            due = ends[0][0]
        return min(due, *(window.end for window in self._windows)) if self._windows else due

    def _is_end(self, time: float, job_id: int) -> bool:
        return (running := self._running.get(job_id)) is not None and running[2] == time

    def _go_to(self, time: float) -> None:
        """Set the clock, and end the jobs and windows that end then."""
        if self._preemptions and time > self.now:
            self._preemptions = {}
        self.now = time
        self._driver.set_time(time)
        while self._ends and self._ends[0][0] <= time:
            if self._is_end(*(end := heapq.heappop(self._ends))):
                self._end(end[1], self._running[end[1]][0].result)
        if self._windows and any(window.end <= time for window in self._windows):
            self._windows = [window for window in self._windows if window.end > time]
            self._set_up(self._up)

    def _end(self, job_id: int, result: Result) -> None:
        work, (t_start, placement), _ = self._running.pop(job_id)
        self.runs.append(Run(work.job, t_start, self.now, result, placement))
        self._checker.release(job_id)
        self._driver.free(job_id, result)
        if result == "requeued":
            self.enqueue(*work)

    def _decide(self) -> None:
        preempted = []
        for decision in self._driver.decide():
            if isinstance(decision, Grant):
                self._start(*decision)
            elif isinstance(decision, Annotation):
                self.reasons[decision.id] = decision.reason
            elif isinstance(decision, Denial):
                del self._waiting[decision.id]
                self.denied[decision.id] = decision.reason
            elif isinstance(decision, Preemption):
                preempted.append(decision.id)
        if preempted:
            self._preempt(preempted)
            self._decide()

    def _preempt(self, ids: list[int]) -> None:
        for job_id in ids:
            self._preemptions[job_id] = times = self._preemptions.get(job_id, 0) + 1
            if times > _MAX_PREEMPTIONS_AT_ONCE:
                text = f"at {self.now:g} s, job {job_id} is started and preempted without end"
                raise BadDecisionError(text)
            self._end(job_id, "requeued")

    def _start(self, job_id: int, placement: ResourceSet) -> None:
        job, run_s, _ = work = self._waiting.pop(job_id)
        fault = ""
        if self._windows:
            for window in overrun(self._windows, self.now, job.duration_s, job.userid):
                if not window.ranks.isdisjoint(placement.ranks):
                    fault = f"it would run into {window.title}"
        if fault := fault or self._checker.admit(job, placement, self._up):
            raise BadDecisionError(
                f"at {self.now:g} s, job {job_id} was granted {placement}: {fault}"
            )
        self.starts[job_id] = start = Start(self.now, placement)
        self._running[job_id] = work, start, self.now + run_s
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


def _check_count(name: str, number: int, least: int, most: float = math.inf) -> None:
    if not isinstance(number, int) or not least <= number <= most:
        span = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        raise ValueError(f"{name} cannot be {number!r}: give a whole number {span}")


def _check_seconds(name: str, seconds: float, *, endless: bool = False) -> None:
    if not seconds >= 0 or (seconds == math.inf and not endless):
        raise ValueError(f"{name} cannot be {seconds!r}: give a number of seconds, 0 or more")
