"""Enforces a job's memory limit where there is no cgroup, by watching the job's processes."""

import contextlib
import signal
import time
from collections.abc import Callable

from fluxres.process import tree
from fluxres.shell.loop import Loop

_WATCH_S = 0.1
_CPU_SHARE = 0.005  # Of one core: the most that watching may take.
_LONGEST_PAUSE_S = 2.0


class MemoryWatch:
    def __init__(self, loop: Loop, limit_bytes: int, on_exceeded: Callable[[], None]) -> None:
        self.peak_bytes = 0
        self._loop, self._limit_bytes, self._on_exceeded = loop, limit_bytes, on_exceeded
        self._foreign: set[int] = set()  # The pids that were found not to be the job's.
        loop.after(_WATCH_S, self._poll)

    def _poll(self) -> None:
        began = time.process_time()
        ours = self._find_processes()
        used = sum(process.resident_bytes for process in ours)
        if used > min(self._limit_bytes, self.peak_bytes):
            used = sum(map(_proportional_bytes, ours))
        pause_s = (time.process_time() - began) / _CPU_SHARE
        self._loop.after(min(max(_WATCH_S, pause_s), _LONGEST_PAUSE_S), self._poll)
        self.peak_bytes = max(self.peak_bytes, used)
        if used > self._limit_bytes:
            self._on_exceeded()
            # The kernel gives no grace period either: the node's memory is not the job's to take.
            tree.signal_all([process.pid for process in ours], signal.SIGKILL)

    def _find_processes(self) -> list[tree.Process]:
        pids = set(tree.every_pid())
        self._foreign &= pids
        read = tree.read_processes(pids - self._foreign)
        ours = tree.own_descendants(read)
        living = self._foreign | {process.pid for process in read} | {0}
        # A process whose parent has just exited is judged at the next poll.
        self._foreign |= {p.pid for p in read if p.parent in living} - {p.pid for p in ours}
        return ours


def _proportional_bytes(process: tree.Process) -> int:
    """Shared pages count once in all, and pages of files, which the kernel can drop, not at all."""
    with contextlib.suppress(OSError), open(f"/proc/{process.pid}/smaps_rollup", "rb") as file:
        sizes = {words[0]: words[1] for words in map(bytes.split, file)}
        return 1024 * (int(sizes.get(b"Pss:", 0)) - int(sizes.get(b"Pss_File:", 0)))
    return process.resident_bytes
