"""Stock Flux's job commands, against an instance of each system."""

import contextlib
from collections.abc import Iterator
from functools import partial

from benchmarks.common import FLUX, SYSTEMS, Instance, Row, expect, instance, medians_s

_JOBS, _QUEUED, _LINES = 200, 2000, 100_000


def _queue(running: Instance) -> None:
    ids = running.run("flux", "submit", f"--cc=1-{_QUEUED}", "--urgency=hold", "true")
    expect(len(ids.split()), _QUEUED)


def _run_many(running: Instance) -> None:
    running.run("flux", "submit", f"--cc=1-{_JOBS}", "--quiet", "--wait", "true")


def _run_one(running: Instance) -> None:
    expect(running.run("flux", "run", "echo", "hello"), "hello\n")


def _print_lines(running: Instance) -> None:
    expect(len(running.run("flux", "run", "seq", str(_LINES)).split()), _LINES)


def rows() -> Iterator[Row]:
    if not FLUX:
        return
    with contextlib.ExitStack() as stack:
        instances = [stack.enter_context(instance(system)) for system in SYSTEMS]
        for name, work, turns in [
            ("flux run", _run_one, 5),
            (f"flux submit --cc --wait, {_JOBS} jobs", _run_many, 1),
            (f"flux run, {_LINES:,} lines of output", _print_lines, 1),
            (f"flux submit --cc, {_QUEUED:,} held jobs", _queue, 1),
        ]:
            ours, theirs = medians_s([partial(work, each) for each in instances], 1, turns)
            yield Row(f"stock {name}", "s", ours, theirs, times=1)
