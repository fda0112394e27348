"""An empty batch job, from the submission to its end."""

import contextlib
from collections.abc import Iterator
from functools import partial

from benchmarks.common import SYSTEMS, Instance, Row, instance, medians_s

_TURNS = 7


def _run_one(running: Instance, system: str, nodes: int) -> None:
    words = ["batch", f"-N{nodes}", "--output=/dev/null", "--wrap", "true"]
    running.run(system, "job", "status", running.run(system, *words).strip())


def rows() -> Iterator[Row]:
    for nodes in (1, 4):
        with contextlib.ExitStack() as stack:
            works = [
                partial(
                    _run_one, stack.enter_context(instance(system, f"-s{nodes}")), system, nodes
                )
                for system in SYSTEMS
            ]
            for work in works:
                work()  # Each system starts its scheduler.
            ours, *theirs = medians_s(works, 1, _TURNS)
        work = f"an empty batch job on {nodes} of {nodes} nodes, from submit to end"
        yield Row(work, "s", ours, theirs[0] if theirs else None, times=4)
