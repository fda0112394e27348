"""Real brokers on this machine: the time to start, answer `resource info` and stop."""

import functools
import subprocess
from collections.abc import Iterator

from benchmarks.common import FLUX, SYSTEMS, Row, environment, expect, medians_s

GOALS = {4: 3, 64: 10}


def _start_ask_stop(program: str, size: int) -> None:
    # On a slow machine, flux-start would kill brokers that are still stopping.
    patience = ["--test-exit-timeout=10m"] if program == FLUX else []
    command = [program, "start", f"-s{size}", *patience, program, "resource", "info"]
    line = subprocess.check_output(command, env=environment(), text=True)
    expect(line.partition(",")[0], f"{size} Nodes")


@functools.cache
def times_s(size: int) -> list[float]:
    """Of fluxres, and up to size 64, of flux-core."""
    programs = SYSTEMS if size <= 64 else SYSTEMS[:1]
    works = [functools.partial(_start_ask_stop, program, size) for program in programs]
    return medians_s(works, 1, turns=7 if size == 4 else 3)


def rows() -> Iterator[Row]:
    for size, goal in GOALS.items():
        yield Row(f"start, `resource info`, stop; size {size}", "s", *times_s(size), times=goal)
