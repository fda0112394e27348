"""Start, a node's history, a past status and the report, with a million events stored.

Run as `python -m benchmarks.history [EVENTS]`. The times are of whole commands. flux-core has no
such commands to compare with.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.common import FLUXRES, Instance, environment, expect, instance, medians_s, time_s
from fluxres.model.hostlist import Hostlist
from fluxres.modules.resource.eventlog import DEFINITION
from fluxres.store.checkpoint import Checkpointer
from fluxres.store.events import Codec
from fluxres.store.tables import Batch, Tables

NODES, RACK, DAYS, RUNS, REPEATS = 16384, 64, 365, 24, 5

Entry = tuple[float, str, dict[str, Any]]


def hosts_of_run(run: int) -> Hostlist:
    """Every other run has one more host in front, so that all ranks move."""
    return Hostlist.parse(f"{'spare,' * (run % 2)}fake[0-{NODES - 1}]")


def incident(rng: random.Random, now: float, first: int, shift: int) -> list[Entry]:
    """Most are of one node, and last about two hours. One in 200 is a rack's maintenance."""
    kind, end = rng.random(), now + min(rng.lognormvariate(8, 1.5), 7 * 86400)
    ids = [first] if kind < 0.995 else [first - first % RACK, first - first % RACK + RACK - 1]
    ranks = {"idset": "-".join(str(n + shift) for n in ids)}
    names = f"fake[{'-'.join(map(str, ids))}]"
    if kind < 0.1:
        begin, finish, cause = ("torpid", {}), ("lively", {}), "torpid"
    elif kind < 0.35:
        begin, finish, cause = ("offline", {"cause": "silent"}), ("online", {}), "offline"
    else:
        source = "health" if kind < 0.75 else "admin" if kind < 0.995 else "maintenance"
        who = {"nodelist": names, "overwrite": 0, "source": source, "userid": 0}
        reason = f"ticket {rng.randrange(10**6)}" if source == "admin" else f"check {first % 40}"
        begin, finish, cause = ("drain", who | {"reason": reason}), ("undrain", who), "drained"
    return [
        (now, begin[0], ranks | begin[1]),
        (now, "down", ranks | {"cause": cause}),
        (end, finish[0], ranks | finish[1]),
        (end, "up", ranks),
    ]


def run_entries(rng: random.Random, run: int, start: float, end: float, count: int) -> list[Entry]:
    hosts = hosts_of_run(run)
    every = f"0-{len(hosts) - 1}"
    entries: list[Entry] = [
        (start, "restart", {"ranks": every, "online": "", "nodelist": str(hosts)}),
        *((start + 5, name, {"idset": every}) for name in ("online", "up")),
    ]
    while len(entries) < count:
        story = incident(rng, rng.uniform(start + 10, end - 10), rng.randrange(NODES), run % 2)
        entries += [(min(timestamp, end - 5), name, context) for timestamp, name, context in story]
    return [*sorted(entries, key=lambda entry: entry[0]), (end, "stop", {})]


def runs(events: int) -> Iterator[list[Entry]]:
    rng, length_s = random.Random(1), DAYS * 86400 / RUNS
    for run in range(RUNS):
        start = time.time() - (RUNS - run) * length_s
        yield run_entries(rng, run, start, start + length_s - 600, events // RUNS)


def fill(path: str, events: int) -> int:
    tables, seq = Tables(path), 0
    for entries in runs(events):
        rows = [
            (number, timestamp, name, json.dumps(context), None, None)
            for number, (timestamp, name, context) in enumerate(entries, seq + 1)
        ]
        batch = Batch(list(rows), reserved=(seq := rows[-1][0]))
        state = DEFINITION.apply(DEFINITION.empty(), Codec(DEFINITION.events).decode(rows[0]))
        Checkpointer(DEFINITION).add_to(batch, state, seq)
        tables.commit(batch)
    tables.close()
    return seq


def measure(what: str, work: Callable[[], object], goal_s: float | None = None) -> None:
    goal = f" (goal: {goal_s:g})" if goal_s else ""
    print(f"{what}: {medians_s([work], REPEATS)[0]:.2f} s{goal}", flush=True)


def main(events: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        print(f"{fill(f'{folder}/resource.sqlite', events)} events, {NODES} nodes, {RUNS} runs")
        flags = ["--statedir", folder, "--conf", f"fake-resources.nnodes={NODES}"]
        start = [FLUXRES, "start", *flags, "true"]
        measure("start and stop", lambda: subprocess.check_call(start, env=environment()), 1)
        with instance(FLUXRES, *flags) as running:
            ask(running)
        for name in ("resource.sqlite", "history.sqlite"):
            print(f"{name}: {os.path.getsize(f'{folder}/{name}') / 1e6:.0f} MB")


def ask(running: Instance) -> None:
    history, status, report = (
        partial(running.run, FLUXRES, "resource", name) for name in ("history", "status", "report")
    )
    print(f"building the whole index, as after an upgrade: {time_s(partial(history, '0')):.0f} s")
    measure("a node's history", partial(history, "fake9000"), 0.3)
    measure("status 100 days ago", partial(status, "--at=-100d"))
    measure("report of 30 days", partial(report, "--since=-30d"), 3)
    measure("report of all events", partial(report, "--since=-400d"), 3)
    expect(history("fake9000").count(" restart "), RUNS + REPEATS + 1)
    whole = json.loads(report("--since=-400d", "--json"))
    by_reason = sum(entry["node_hours"] for entry in whole["by_reason"])
    expect(round(by_reason), round(whole["node_hours"]["lost"]))
    print(f"{whole['outages']} outages, and an availability of {whole['availability']:.3%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
