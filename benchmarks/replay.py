"""Replays job logs under the shipped schedulers, and holds the default against EASY.

Run as `python -m benchmarks.replay [SWF...]`. Each log is replayed whole and in halves. A log in
which EASY lets no job wait is sped up first. A made-up log of 30,000 jobs on 100,000 cores follows.
Times are processor seconds.
"""

import argparse
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fluxres.model.jobspec import Demand
from fluxres.sched import Job
from fluxres.sched.harness import cluster
from fluxres.sched.loader import load
from fluxres.sched.main import collect_rarely
from fluxres.sched.replay.changes import Timeline
from fluxres.sched.replay.metrics import summarize
from fluxres.sched.replay.priorities import Rules
from fluxres.sched.replay.run import replay
from fluxres.sched.replay.swf import read_swf
from fluxres.sched.replay.workload import Entry, Workload

TRACES = Path(__file__).parents[2] / "shared" / "traces"
BUSY_LOAD = 0.7  # About that of KTH-SP2.


def measure(name: str, workload: Workload, rules: Rules | None = None) -> dict[str, Any]:
    assert workload.machine
    timeline, began = Timeline(workload.machine), time.process_time()
    replayed = replay(load(name), workload, timeline, rules=rules)
    return summarize(replayed, workload, timeline) | {"cpu_s": time.process_time() - began}


def at_load(workload: Workload, load_: float) -> Workload:
    """The same jobs, coming at a pace that asks for this share of the machine."""
    assert workload.machine
    entries, paced = workload.entries, Workload(machine=workload.machine)
    first, last = entries[0].job.t_submit, entries[-1].job.t_submit
    work = sum(e.job.cores * min(e.run_s, e.job.duration_s or e.run_s) for e in entries)
    factor = work / (load_ * workload.machine.ncores * (last - first))
    paced.set_entries(
        e._replace(job=e.job._replace(t_submit=round((e.job.t_submit - first) * factor)))
        for e in entries
    )
    return paced


def parts_of(path: Path) -> Iterator[tuple[str, Workload]]:
    with path.open("rb") as file:
        whole = read_swf(file)
    assert whole.machine
    whole.keep_what_fits(whole.machine)
    is_idle, middle = not measure("easy", whole)["max_wait_s"], len(whole.entries) // 2
    cuts = {"": slice(None), ", first half": slice(middle), ", second half": slice(middle, None)}
    for label, cut in cuts.items():
        (part := Workload(machine=whole.machine)).set_entries(whole.entries[cut])
        name = path.name.partition(".")[0] + label
        yield (f"{name}, sped up", at_load(part, BUSY_LOAD)) if is_idle else (name, part)


def large_log(jobs: int, nodes: int, cores: int) -> Workload:
    """200 users send bursts of like jobs, from one core to a third of the machine."""
    rng, entries, now = random.Random(1), list[Entry](), 0.0
    habits = [(2 ** rng.uniform(0, 13), 10 ** rng.uniform(1.5, 4.5)) for _ in range(200)]
    while len(entries) < jobs:
        size, usual_s = habits[user := int(200 * rng.random() ** 2)]
        size = max(1, round(size * rng.choice([0.5, 1, 1, 2, 4])))
        limit_s = rng.choice([s for s in (1800, 7200, 21600, 86400) if s >= usual_s])
        now += rng.expovariate(1)
        for _ in range(rng.choice([1, 1, 1, 2, 5, 30])):
            job = Job(0, Demand(size), limit_s, userid=user, t_submit=now)
            run_s = round(usual_s * rng.lognormvariate(0, 1))
            entries.append(Entry(job, run_s, "completed", len(entries)))
    workload = Workload(machine=cluster(nodes, cores=cores))
    workload.set_entries(entries[:jobs])
    return at_load(workload, 0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, metavar="SWF")
    parser.add_argument("--sched", nargs="+", default=["backfill"], help="each is run beside easy")
    parser.add_argument("--jobs", type=int, default=30_000, help="of the made-up log; 0 for none")
    parser.add_argument("--cores", type=int, default=16, help="on each of its nodes")
    parser.add_argument("--fair-share", action="store_true", help="for all but easy")
    options = parser.parse_args()
    if not (traces := options.traces or sorted(TRACES.glob("*.swf*"))):
        print(f"no log was named, and {TRACES} has none: only the made-up one is replayed")
    workloads = [part for path in traces for part in parts_of(path)]
    if options.jobs:
        large = large_log(options.jobs, 100_000 // options.cores, options.cores)
        workloads.append(("made up, 100,000 cores", large))
    rules = Rules() if options.fair_share else None
    collect_rarely()  # As the command does.
    print("| log | scheduler | slowdown | mean wait | longest wait | of EASY's | processor time |")
    print("| --- " * 7 + "|")
    for label, workload in workloads:
        easy = measure("easy", workload)
        for name in ["easy", *options.sched]:
            got = easy if name == "easy" else measure(name, workload, rules)
            print(
                f"| {label} | {name} | {got['mean_bounded_slowdown']:.2f} "
                f"| {got['mean_wait_s']:.0f} s | {got['max_wait_s']:.0f} s "
                f"| {got['max_wait_s'] / (easy['max_wait_s'] or 1):.2f} | {got['cpu_s']:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
