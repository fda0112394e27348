"""Feeds a workload and the machine's changes to a plugin in the harness."""

import heapq
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from fluxres.model import IdSet
from fluxres.sched.harness import Harness, Run
from fluxres.sched.plugin import Scheduler
from fluxres.sched.replay.changes import Change, Timeline
from fluxres.sched.replay.priorities import PERIOD_S, FairShare, Rules
from fluxres.sched.replay.workload import Entry, Workload
from fluxres.sched.state import Result

if TYPE_CHECKING:
    from fluxres.model.graph import Graph

_JOBS_PER_REPORT = 256


class Record(NamedTuple):
    """One run of a job."""

    entry: Entry
    t_start: float
    t_end: float
    result: Result
    cores: int
    ranks: IdSet


class Replayed(NamedTuple):
    records: list[Record]  # In the order of ending. A job that was requeued has several.
    denied: dict[int, str]  # The reasons, by job id.
    unstarted: list[int]  # The jobs that still waited when nothing more was to happen.


def replay(
    plugin: Scheduler,
    workload: Workload,
    timeline: Timeline,
    graph: "Graph | None" = None,
    report: Callable[[int], object] = lambda submitted: None,
    rules: Rules | None = None,
) -> Replayed:
    """All that happens at one time comes before that time's pass: ends, changes, and new jobs.

    With `rules`, priorities come from fair share.
    """
    feeder = _Feeder(plugin, workload, timeline, graph, rules)
    events: list[Iterator[tuple[float, Entry | Change]]] = [
        ((change.time, change) for change in timeline.changes),
        ((entry.job.t_submit, entry) for entry in workload.entries),
    ]
    for time, event in heapq.merge(*events, key=itemgetter(0)):
        feeder.go_to(time)
        if isinstance(event, Change):
            feeder.change(event)
            continue
        feeder.submit(event)
        if event.job.id % _JOBS_PER_REPORT == 0:
            feeder.collect()
            report(event.job.id)
    return feeder.finish()


class _Feeder:
    def __init__(
        self,
        plugin: Scheduler,
        workload: Workload,
        timeline: Timeline,
        graph: "Graph | None",
        rules: Rules | None,
    ) -> None:
        self._plugin, self._entries, self._machine = plugin, workload.entries, timeline.machine
        self._present = timeline.machine.ranks - timeline.late
        self._harness = Harness(plugin, self._machine.select(self._present), graph)
        self._fair_share = FairShare(rules, self._entries) if rules else None
        self._records: list[Record] = []
        self._uncharged: list[Run] = []  # The runs that fair share has not counted yet.

    def go_to(self, time: float) -> None:
        harness, fair_share = self._harness, self._fair_share
        while fair_share and (due := fair_share.updated_at + PERIOD_S) <= time:
            self._update_priorities(fair_share, due if harness.queued else time)
        if time > harness.now:
            harness.skip_to(time)

    def _update_priorities(self, fair_share: FairShare, time: float) -> None:
        self._harness.skip_to(time)
        self.collect()
        fair_share.update(self._harness, self._plugin, self._uncharged)
        self._uncharged = []

    def submit(self, entry: Entry) -> None:
        job = entry.job
        if self._fair_share:
            job = job._replace(priority=self._fair_share.priority_of(job, job.t_submit))
        self._harness.enqueue(job, entry.run_s, entry.result)

    def change(self, change: Change) -> None:
        harness, targets = self._harness, str(change.ranks & self._present)
        if change.kind == "grow":
            harness.grow(self._machine.select(change.ranks))
            self._present |= change.ranks
        elif change.kind == "window":
            harness.maintain(targets, *change.span, change.users)
        else:
            actions = {"drain": harness.drain, "fail": harness.fail, "restore": harness.undrain}
            actions[change.kind](targets)

    def collect(self) -> None:
        """Take the harness's records, whose placements would fill the memory."""
        harness = self._harness
        self._records += [
            Record(self._entries[job.id - 1], t_start, t_end, result, held.ncores, held.nodes.ranks)
            for job, t_start, t_end, result, held in harness.runs
        ]
        if self._fair_share:
            self._uncharged += harness.runs
        for kept in (harness.runs, harness.starts, harness.reasons):
            kept.clear()

    def finish(self) -> Replayed:
        harness = self._harness
        harness.advance()
        while self._fair_share and not harness.is_over:
            self.go_to(harness.now + PERIOD_S)
        harness.run()
        self.collect()
        return Replayed(self._records, harness.denied, harness.queued)
