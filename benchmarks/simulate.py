"""Time and memory to start a large simulated cluster, and one of a tenth of its size.

Run as `python -m benchmarks.simulate`. The time runs until `resource info` has answered. Memory is
the PSS of all of the instance's processes at that moment, so shared pages count once.
"""

import argparse
import contextlib
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import FLUXRES, environment, pss_mb

CORES, GPUS = 96, 4
GOAL_S, GOAL_MB, GOAL_GROWTH = 1.0, 80.0, 12.0

_ASK_AND_WAIT = '"$0" resource info && cat'


class Cost(NamedTuple):
    wall_s: float
    pss_mb: float


def ours(nnodes: int, folder: Path) -> list[str]:
    config = folder / f"{nnodes}.toml"
    config.write_text(
        f'[[resource.config]]\nhosts = "node[0-{nnodes - 1}]"\n'
        f'cores = "0-{CORES - 1}"\ngpus = "0-{GPUS - 1}"\n'
    )
    return [FLUXRES, "start", "--simulate", "--config", str(config)]


def peer(nnodes: int) -> list[str]:
    keys = {"nnodes": nnodes, "cores-per-node": CORES, "gpus-per-node": GPUS}
    return ["flux", "start", *(f"--conf=fake-resources.{k}={v}" for k, v in keys.items())]


def family(pid: int) -> Iterator[int]:
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                yield from family(int(child))


def measure(start: list[str], nnodes: int) -> Cost:
    command, began = [*start, "sh", "-c", _ASK_AND_WAIT, start[0]], time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=environment()
    ) as process:
        assert process.stdout
        line = process.stdout.readline().strip()
        cost = Cost(time.perf_counter() - began, sum(map(pss_mb, family(process.pid))))
    if line != f"{nnodes} Nodes, {nnodes * CORES} Cores, {nnodes * GPUS} GPUs":
        raise SystemExit(f"{start[0]} answered {line!r} for {nnodes} nodes")
    return cost


def report(name: str, start: list[str], nnodes: int, runs: int) -> Cost:
    costs = [measure(start, nnodes) for _ in range(runs)]
    cost = Cost(*map(statistics.median, zip(*costs, strict=True)))
    print(f"{name:9} {nnodes:7} {cost.wall_s:8.2f} {cost.pss_mb:8.0f}", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16384, help="of 96 cores and 4 GPUs each")
    parser.add_argument("--runs", type=int, default=5, help="of which the median is shown")
    args = parser.parse_args()
    print("            nodes   wall s   PSS MB")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            report("fluxres", ours(nnodes, Path(folder)), nnodes, args.runs)
            for nnodes in (max(args.nodes // 10, 1), args.nodes)
        )
    theirs = shutil.which("flux") and report("flux-core", peer(args.nodes), args.nodes, args.runs)
    growth = large.wall_s / small.wall_s, large.pss_mb / small.pss_mb
    met = large.wall_s < GOAL_S and large.pss_mb < GOAL_MB and max(growth) <= GOAL_GROWTH
    print("ten times the nodes: {:.1f} times the time, {:.1f} times the memory".format(*growth))
    print(
        f"goal (under {GOAL_S:g} s and {GOAL_MB:g} MB, at most {GOAL_GROWTH:g} times): "
        + ("met" if met else "missed")
    )
    if theirs:
        print(
            f"flux-core takes {theirs.wall_s / large.wall_s:.1f} times the time, "
            f"and {theirs.pss_mb / large.pss_mb:.1f} times the memory"
        )
    else:
        print("flux-core is skipped: flux is not on PATH")


if __name__ == "__main__":
    main()
