"""100 MB to a task's stdin. flux-core takes at most 32 MB that way, so it has no figure."""

import subprocess
from collections.abc import Iterator

from benchmarks.common import FLUXRES, Row, expect, instance, medians_s

_BYTES = 100 * 10**6


def rows() -> Iterator[Row]:
    data = bytes(_BYTES)
    with instance(FLUXRES) as running:

        def feed() -> None:
            command = [FLUXRES, "run", "wc", "-c"]
            expect(int(subprocess.check_output(command, input=data, env=running.env())), _BYTES)

        (taken_s,) = medians_s([feed], 5)
        yield Row("100 MB to a task's stdin, through a pipe", "s", taken_s, most=1.0)
