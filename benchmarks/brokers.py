"""Many real brokers: what they take to start, to sit idle, and to die. flux-core is not tried."""

import os
import random
import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import FLUXRES, Instance, Row, expect, instance, memory_mb
from fluxres.model import IdSet

MANY, IDLE = 1024, 64
IDLE_S = 10.0

_PATIENCE_S = 120.0
_AFTERMATH_S = 5.0


def _discover(one: Instance, size: int) -> None:
    expect(one.run(FLUXRES, "resource", "info", "-s", "up").partition(",")[0], f"{size} Nodes")


def _cpu_s(pids: list[int]) -> float:
    """Of all their threads, in the scheduler's nanoseconds: clock ticks would round to nothing."""
    paths = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def idle() -> Iterator[Row]:
    with instance(FLUXRES, f"-s{IDLE}") as one:
        _discover(one, IDLE)
        pids = list(map(one.pid, range(IDLE)))
        before_s = _cpu_s(pids)
        time.sleep(IDLE_S)
        share = (_cpu_s(pids) - before_s) / IDLE_S
        yield Row(f"{IDLE} idle brokers: share of one core", "%", 100 * share, most=5)
        pss_mb = statistics.mean(memory_mb(pid, "Pss") for pid in pids)
        yield Row("  mean PSS of a broker", "MB", pss_mb)


def rows() -> Iterator[Row]:
    began = time.perf_counter()
    with instance(FLUXRES, f"-s{MANY}") as one:
        _discover(one, MANY)
        yield Row(f"{MANY:,} brokers, all discovered", "s", time.perf_counter() - began, most=20)
        pids = list(map(one.pid, range(MANY)))
        pss_mb = statistics.mean(memory_mb(pid, "Pss") for pid in pids)
        yield Row("  mean PSS of a broker", "MB", pss_mb, most=6)
        victims = random.Random(1).sample(range(1, MANY), MANY // 2)
        yield from _kill(one, {rank: pids[rank] for rank in victims})


def _kill(one: Instance, pids: dict[int, int]) -> Iterator[Row]:
    """Routers die too, so the events of their orphans' return are counted with the rest."""
    monitor, dead = one.client.stream("resource.monitor"), IdSet(pids)
    first = monitor.next(_PATIENCE_S) or {}
    up, living = IdSet.parse(first["up"]), IdSet.below(MANY) - dead

    def after(response: dict[str, str] | None) -> IdSet:
        assert response is not None
        return (up | IdSet.parse(response["up"])) - IdSet.parse(response["down"])

    began = time.perf_counter()
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    while up & dead:
        up = after(monitor.next(_PATIENCE_S))
    took_s = time.perf_counter() - began
    yield Row(f"  {len(dead)} killed at once: until all are reported down", "s", took_s, most=5)
    while up != living:
        up = after(monitor.next(_PATIENCE_S))
    yield Row("  until the living are all up again", "s", time.perf_counter() - began)
    time.sleep(_AFTERMATH_S)
    events = one.client.rpc("resource.status")["seq"] - first["seq"]
    yield Row(f"  events of every kind, until {_AFTERMATH_S:g} s after that", "", events, most=20)
