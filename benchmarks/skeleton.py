"""The floor for short jobs: only the steps that the design demands, in as little Python as can be.

For each job, a scheduler's process is told of the free core and answers. Then a thread syncs the
job's events to SQLite. Only then a warm process starts the program, bound to that core. There is no
jobspec, R, queue, check or output.
"""

import asyncio
import contextlib
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

_EVENTS_PER_JOB = 10


def _serve(program: str) -> None:
    """Answer each byte, which names a core. A shell first runs its program there."""
    every_core, environment = os.sched_getaffinity(0), dict(os.environb)
    while core := os.read(0, 1):
        if program:
            os.sched_setaffinity(0, core)
            pid = os.posix_spawn(program, [program], environment, setsid=True)
            os.sched_setaffinity(0, every_core)
            os.waitpid(pid, 0)
        os.write(0, core)


@contextlib.contextmanager
def _process(program: str) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs, subprocess.Popen([sys.executable, __file__, program], stdin=theirs), ours:
        ours.setblocking(False)
        yield ours


class _Store:
    """Jobs that wait at the same time share a commit."""

    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (job)"
        )
        self._unstored: list[int] = []
        self._writing = asyncio.Lock()
        self.close = self._db.close

    async def store(self, job: int) -> None:
        self._unstored += [job] * _EVENTS_PER_JOB
        async with self._writing:
            if job in self._unstored:
                rows, self._unstored = self._unstored, []
                insert = f"INSERT INTO events VALUES {','.join(['(?)'] * len(rows))}"
                await asyncio.to_thread(self._db.execute, insert, rows)


@contextlib.contextmanager
def skeleton(program: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that runs so many jobs."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        runner = stack.enter_context(asyncio.Runner())
        store = stack.enter_context(contextlib.closing(_Store(f"{folder}/events")))
        scheduler, asking = stack.enter_context(_process("")), asyncio.Lock()
        shells = {core: stack.enter_context(_process(program)) for core in os.sched_getaffinity(0)}

        async def ask(process: socket.socket, core: int) -> None:
            process.send(bytes([core]))
            await asyncio.get_running_loop().sock_recv(process, 1)

        async def keep_busy(core: int, jobs: Iterator[int]) -> None:
            for job in jobs:
                async with asking:
                    await ask(scheduler, core)
                await store.store(job)
                await ask(shells[core], core)

        async def run(count: int) -> None:
            jobs = iter(range(count))
            await asyncio.gather(*(keep_busy(core, jobs) for core in shells))

        yield lambda count: runner.run(run(count))


if __name__ == "__main__":
    _serve(sys.argv[1])
