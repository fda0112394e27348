"""The time to start, answer `resource info` and stop, beside flux-core; and each broker's memory.

Run as `python -m benchmarks.startup`. flux-core also loads services that fluxres does not have.
"""

import argparse
import shutil
import statistics
import subprocess
import time

from benchmarks.common import FLUXRES, environment, pss_mb
from fluxres.client import Client

GOALS_S = {4: 0.6, 64: 2.0}
GOAL_MB = 6.0


def median_s(program: str, size: int, runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        command = [program, "start", f"-s{size}", program, "resource", "info"]
        line = subprocess.check_output(command, env=environment(), text=True)
        times.append(time.perf_counter() - began)
        if not line.startswith(f"{size} Nodes"):
            raise SystemExit(f"{program} answered {line!r} at size {size}")
    return statistics.median(times)


def brokers_mb(size: int) -> list[float]:
    """The PSS of each, by rank, once the resources are known."""
    command, pipe = [FLUXRES, "start", f"-s{size}"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment()) as start:
        assert start.stdout
        with Client(start.stdout.readline().partition("=")[2]) as client:
            client.rpc("resource.status")
            pids = [int(client.attribute("broker.pid", rank=rank)) for rank in range(size)]
            sizes = list(map(pss_mb, pids))
            client.rpc("broker.shutdown")
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="of which the median is shown")
    runs, flux = parser.parse_args().runs, shutil.which("flux")
    for size, goal_s in GOALS_S.items():
        ours, sizes = median_s(FLUXRES, size, runs), brokers_mb(size)
        print(f"size {size}: {ours:.2f} s (goal: {goal_s:g})", end="", flush=True)
        if flux:
            theirs = median_s(flux, size, (runs + 2) // 3)
            print(f"; flux-core {theirs:.2f} s, {theirs / ours:.1f} times as long", end="")
        print(
            f"\n  PSS: mean {statistics.mean(sizes):.1f} MB (goal: {GOAL_MB:g}), "
            f"rank 0 {sizes[0]:.1f} MB"
        )
    if not flux:
        print("flux-core is skipped: flux is not on PATH")


if __name__ == "__main__":
    main()
