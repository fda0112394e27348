"""Simulated clusters with scattered drains: queries, one more drain, and the memory of rank 0."""

import contextlib
import random
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from benchmarks.common import (
    FLUX,
    FLUXRES,
    SYSTEMS,
    Instance,
    Row,
    expect,
    instance,
    medians_s,
    memory_mb,
)

CORES, GPUS = 96, 4
MOST_DRAINS, REASONS = 1638, 200
COMPARED = 16_384  # The largest cluster that flux-core is given.

_QUERY_GOALS = {"list": 3, "status": 8}
_QUERY_RUNS, _DRAIN_RUNS, _DRAIN_TURNS = 9, 20, 5
_DRAIN_GAP_S = 0.005


class Costs(NamedTuple):
    """Each list has fluxres's figure, and then flux-core's if it took part."""

    start_s: list[float]
    query_s: dict[str, list[float]]  # Through each system's own command.
    stock_s: dict[str, float]  # Of fluxres, through `flux`.
    drain_ms: list[float]
    rss_mb: list[float]


def _start(program: str, nnodes: int, later: contextlib.ExitStack) -> tuple[Instance, float]:
    keys = {"nnodes": nnodes, "cores-per-node": CORES, "gpus-per-node": GPUS}
    flags = [f"--conf=fake-resources.{key}={value}" for key, value in keys.items()]
    if program == FLUX:  # Or it cannot name the hosts of a drain, and fails the request.
        flags.append(f"--setattr=hostlist=fake[0-{nnodes - 1}]")
    began = time.perf_counter()
    one = later.enter_context(instance(program, *flags))
    line = one.run(program, "resource", "info").strip()
    expect(line, f"{nnodes} Nodes, {nnodes * CORES} Cores, {nnodes * GPUS} GPUs")
    return one, time.perf_counter() - began


def _scattered(nnodes: int) -> tuple[int, list[int]]:
    """How many ranks are drained beforehand; and those ranks, followed by the timed ones."""
    count = min(nnodes // 10, MOST_DRAINS)
    return count, random.Random(1).sample(range(nnodes), count + _DRAIN_RUNS * _DRAIN_TURNS)


def _drain_next(one: Instance, ranks: Iterator[int]) -> None:
    rank = next(ranks)
    one.client.rpc("resource.drain", {"targets": str(rank), "reason": f"fault {rank % REASONS}"})


@cache
def costs(nnodes: int) -> Costs:
    programs = SYSTEMS if nnodes <= COMPARED else [FLUXRES]
    count, ranks = _scattered(nnodes)
    with contextlib.ExitStack() as later:
        both, start_s = zip(*(_start(program, nnodes, later) for program in programs), strict=True)
        drains = [partial(_drain_next, one, iter(ranks)) for one in both]
        # Drains of one second and reason are sent as one, so all must be spread over time alike.
        medians_s([*drains, partial(time.sleep, _DRAIN_GAP_S)], 1, turns=count)
        query_s, stock_s = {}, {}
        for name in _QUERY_GOALS:
            asks = [
                partial(o.run, p, "resource", name) for o, p in zip(both, programs, strict=True)
            ]
            if FLUX and nnodes == COMPARED:
                asks.append(partial(both[0].run, FLUX, "resource", name))
            query_s[name] = medians_s(asks, 1, turns=_QUERY_RUNS)
            if len(asks) > len(both):
                stock_s[name] = query_s[name].pop()
        for one, program in zip(both, programs, strict=True):
            said = one.run(program, "resource", "status", "-s", "drain", "-no", "{nnodes}")
            expect(int(said), count)
        drain_ms = [s * 1e3 for s in medians_s(drains, _DRAIN_RUNS, _DRAIN_TURNS)]
        rss_mb = [memory_mb(one.pid(0), "Rss") for one in both]
    return Costs(list(start_s), query_s, stock_s, drain_ms, rss_mb)


def rows() -> Iterator[Row]:
    cost = costs(COMPARED)
    yield Row(f"{COMPARED:,} nodes: start, until `resource info` answers", "s", *cost.start_s)
    for name, goal in _QUERY_GOALS.items():
        yield Row(f"  `resource {name}`; each system's own", "s", *cost.query_s[name], times=goal)
        if FLUX:
            theirs = cost.query_s[name][1]
            yield Row(f"  `flux resource {name}` on both", "s", cost.stock_s[name], theirs)
    yield Row("  one drain RPC; raw client", "ms", *cost.drain_ms, times=10)
    yield Row("  RSS of rank 0", "MB", *cost.rss_mb, times=5)


def growth() -> Iterator[Row]:
    with contextlib.ExitStack() as later:
        drains = []
        for nnodes in (1024, 163_840):
            count, ranks = _scattered(nnodes)
            drains.append(partial(_drain_next, _start(FLUXRES, nnodes, later)[0], iter(ranks)))
            for _ in range(count):
                drains[-1]()
        small_s, large_s = medians_s(drains, _DRAIN_RUNS, _DRAIN_TURNS)
    yield Row("a drain at 163,840 nodes, over one at 1,024", "", large_s / small_s, most=2)


def million() -> Iterator[Row]:
    cost = costs(1_000_000)
    yield Row("1,000,000 nodes: start, until `resource info` answers", "s", *cost.start_s, most=3)
    for name, times_s in cost.query_s.items():
        yield Row(f"  `resource {name}`", "s", *times_s, most=0.5)
    yield Row("  one drain RPC; raw client", "ms", *cost.drain_ms, most=2)
    yield Row("  RSS of rank 0", "MB", *cost.rss_mb, most=300)
