"""The figures by which schedulers are compared."""

import math
from collections.abc import Iterator
from typing import Any

from fluxres.sched.replay.changes import Timeline
from fluxres.sched.replay.run import Record, Replayed
from fluxres.sched.replay.workload import Workload

_BOUND_S = 10.0


def bounded_slowdown(record: Record) -> float:
    """The job's time in the system, over its run time. A shorter run counts as 10 s."""
    run_s = record.t_end - record.t_start
    return max(1.0, (record.t_end - record.entry.job.t_submit) / max(run_s, _BOUND_S))


def summarize(replayed: Replayed, workload: Workload, timeline: Timeline) -> dict[str, Any]:
    """A job that was requeued counts once, and waits until its last start."""
    records = [record for record in replayed.records if record.result != "requeued"]
    waits = sorted(record.t_start - record.entry.job.t_submit for record in records)
    by_user: dict[int, list[float]] = {}
    for record in records:
        by_user.setdefault(record.entry.job.userid, []).append(bounded_slowdown(record))
    count, means = len(records), [sum(values) / len(values) for values in by_user.values()]
    first = workload.entries[0].job.t_submit
    last = max((record.t_end for record in records), default=first)
    busy = sum(record.cores * (record.t_end - record.t_start) for record in replayed.records)
    figures = {
        "mean_wait_s": _ratio(sum(waits), count),
        "max_wait_s": waits[-1] if waits else None,
        "mean_bounded_slowdown": _ratio(sum(map(sum, by_user.values())), count),
        "utilization": _ratio(busy, _core_seconds(timeline, first, last)),
    }
    for percent in (50, 95, 99):
        wait_s = waits[math.ceil(count * percent / 100) - 1] if waits else None
        figures[f"p{percent}_wait_s"] = wait_s
    return {
        "jobs": count,
        **figures,
        "fairness": _ratio(sum(means) ** 2, len(means) * sum(mean**2 for mean in means)),  # Jain's.
        "makespan_s": last - first,
        "requeued": len(replayed.records) - count,
        "killed": sum(map(_was_killed, records)),
        "denied": len(replayed.denied),
        "unstarted": len(replayed.unstarted),
        "skipped": sum(some.count for some in workload.skipped.values()),
    }


def _ratio(amount: float, whole: float) -> float | None:
    return amount / whole if whole else None


def _was_killed(record: Record) -> bool:
    """Whether a node's failure cut the job short."""
    return record.result == "failed" and record.t_end < record.t_start + record.entry.run_s


def _core_seconds(timeline: Timeline, first: float, last: float) -> float:
    """What the machine had between two times, whether its nodes were up or down."""
    machine = timeline.machine
    absent = sum(
        machine.select(change.ranks).ncores * (min(change.time, last) - first)
        for change in timeline.changes
        if change.kind == "grow" and change.time > first
    )
    return machine.ncores * (last - first) - absent


CSV_COLUMNS = (
    *("scheduler", "job", "userid", "queue", "cores", "limit_s", "t_submit", "t_start", "t_end"),
    *("wait_s", "run_s", "bounded_slowdown", "result", "ranks"),
)


def job_rows(name: str, replayed: Replayed, workload: Workload) -> Iterator[list[object]]:
    """One row for each run, and one for each job that never ran, in the order of submission."""
    runs: dict[int, list[Record]] = {}
    for record in replayed.records:
        runs.setdefault(record.entry.job.id, []).append(record)
    for job, _, _, number, *_ in workload.entries:
        who = [name, number, job.userid, job.queue]
        asked = [job.duration_s or None, round(job.t_submit, 6)]
        for run in (own := runs.get(job.id, [])):
            times = [run.t_start, run.t_end, run.t_start - job.t_submit, run.t_end - run.t_start]
            how = [round(bounded_slowdown(run), 3), run.result, str(run.ranks)]
            yield [*who, run.cores, *asked, *(round(time, 6) for time in times), *how]
        if not own or own[-1].result == "requeued":
            result = "denied" if job.id in replayed.denied else "unstarted"
            yield [*who, job.cores, *asked, *[None] * 5, result, None]
