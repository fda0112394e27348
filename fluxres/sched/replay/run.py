"""Feeds a workload and the machine's changes to a plugin in the harness."""

import heapq
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fluxres.model import IdSet
from fluxres.sched.harness import Harness
from fluxres.sched.plugin import Scheduler
from fluxres.sched.replay.changes import Change, Timeline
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
) -> Replayed:
    """All that happens at one time comes before that time's pass: ends, changes, and new jobs."""
    machine, entries = timeline.machine, workload.entries
    present = machine.ranks - timeline.late
    harness, records = Harness(plugin, machine.select(present), graph), list[Record]()

    def collect() -> None:
        """Take the harness's records, whose placements would fill the memory."""
        for job, t_start, t_end, result, held in harness.runs:
            entry = entries[job.id - 1]
            records.append(Record(entry, t_start, t_end, result, held.ncores, held.nodes.ranks))
        for kept in (harness.runs, harness.starts, harness.reasons):
            kept.clear()

    arrivals: Iterator[tuple[float, Entry | Change]] = (
        (entry.job.t_submit, entry) for entry in entries
    )
    changes = ((change.time, change) for change in timeline.changes)
    for time, event in heapq.merge(changes, arrivals, key=lambda item: item[0]):
        if time > harness.now:
            harness.skip_to(time)
        if isinstance(event, Change):
            if event.kind == "grow":
                harness.grow(machine.select(event.ranks))
                present |= event.ranks
            elif ranks := event.ranks & present:
                _apply(harness, event, str(ranks))
            continue
        harness.enqueue(event.job, event.run_s, event.result)
        if event.job.id % _JOBS_PER_REPORT == 0:
            collect()
            report(event.job.id)
    harness.run()
    collect()
    report(len(entries))
    return Replayed(records, harness.denied, harness.queued)


def _apply(harness: Harness, change: Change, targets: str) -> None:
    if change.kind == "window":
        harness.maintain(targets, *change.span)
    else:
        actions = {"drain": harness.drain, "fail": harness.fail, "restore": harness.undrain}
        actions[change.kind](targets)
