"""What the benchmarks share: the two systems, their instances, and how a figure is taken."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fluxres.client import Client

FLUXRES = str(Path(sys.executable).with_name("fluxres"))
FLUX = shutil.which("flux")
SYSTEMS = [FLUXRES, FLUX] if FLUX else [FLUXRES]


class Row(NamedTuple):
    """One figure, of which less is better."""

    work: str
    unit: str
    ours: float
    theirs: float | None = None
    times: float | None = None  # The goal, as flux-core's figure over ours.
    most: float | None = None  # The goal, as a limit on ours.


def environment() -> dict[str, str]:
    """This process's, less whatever names an instance or keeps Python from caching bytecode."""
    unwanted = ("FLUX", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


class Instance(NamedTuple):
    uri: str
    client: Client

    def env(self) -> dict[str, str]:
        return environment() | {"FLUXRES_URI": self.uri, "FLUX_URI": self.uri}

    def run(self, *command: str) -> str:
        return subprocess.check_output(command, env=self.env(), stdin=subprocess.DEVNULL, text=True)

    def memory_mb(self) -> float:
        """Rank 0's resident memory."""
        return memory_mb(self.pid(0), "Rss")

    def pid(self, rank: int) -> int:
        return int(self.client.attribute("broker.pid", rank=rank))


@contextlib.contextmanager
def instance(program: str, *flags: str) -> Iterator[Instance]:
    """Of either system. Its folder is under /var/tmp, since /tmp may be in memory."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        subprocess.Popen(
            [program, "start", *flags, "sh", "-c", 'echo "$FLUX_URI" && exec cat'],
            stdin=pipe,
            stdout=pipe,
            text=True,
            env=environment() | {"TMPDIR": folder},
        ) as start,
    ):
        assert start.stdout
        if not (uri := start.stdout.readline().strip()):
            raise SystemExit(f"{program} start {' '.join(flags)} failed")
        with Client(uri) as client:
            yield Instance(uri, client)


def time_s(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians_s(works: Iterable[Callable[[], object]], runs: int, turns: int = 1) -> list[float]:
    """The works take turns, so that a slow spell of the machine hits them all."""
    times: dict[Callable[[], object], list[float]] = {work: [] for work in works}
    for _ in range(turns):
        for work, taken in times.items():
            taken += [time_s(work) for _ in range(runs)]
    return list(map(statistics.median, times.values()))


def memory_mb(pid: int, field: str) -> float:
    """`field` is Rss or Pss."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def expect(found: object, wanted: object) -> None:
    """A fast wrong answer is no result."""
    if found != wanted:
        raise SystemExit(f"expected {wanted!r:.200}, and got {found!r:.200}")
