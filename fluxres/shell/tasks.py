"""A job's processes on one node: the tasks, and everything that they start."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Callable

from fluxres.process import tree
from fluxres.shell import processes
from fluxres.shell.loop import Loop
from fluxres.shell.plan import Result, TaskPlan

GIVE_UP_S = 10.0  # On a process that SIGKILL does not end.

_OTHERS_AFTER_S = 0.1  # Most processes end with their task by then, so /proc need not be read.
_KILL_AGAIN_S = 0.1
_SAME_END_S = 2.0  # A SIGTERM that a user sent so shortly before the end counts as the end's own.
_MEMORY_SLACK_KB = 1024  # The kernel's counts are not exact.


def _own_peak_bytes(peak_kb: int) -> int:
    """A task inherits the shell's peak, so one that shows no more has had an unknown, small one."""
    inherited_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + _MEMORY_SLACK_KB
    return 1024 * peak_kb if peak_kb > inherited_kb else 0


class Tasks:
    """The shell is a subreaper, so once it has no child, nothing of the job is left."""

    def __init__(
        self,
        loop: Loop,
        grace_s: float,
        on_exit: Callable[[TaskPlan, int], None],
        on_gone: Callable[[], None],
    ) -> None:
        self.running: dict[int, TaskPlan] = {}  # By pid, which is also the task's process group.
        self.are_gone = True
        self.result = Result()
        self._loop, self._grace_s = loop, grace_s
        self._on_exit, self._on_gone = on_exit, on_gone
        self._is_ending = False
        self._warned_groups: set[int] = set()  # Those that got SIGTERM, at `_warned_at`.
        self._warned_at = -math.inf
        self._give_up_at = 0.0

    def add(self, pid: int, task: TaskPlan) -> None:
        self.running[pid], self.are_gone = task, False

    def signal(self, number: int) -> None:
        if number == signal.SIGTERM:
            if self._is_ending:  # Many programs take a second SIGTERM as "quit now".
                return
            self._warned_groups, self._warned_at = set(self.running), time.monotonic()
        for group in self.running:
            with contextlib.suppress(OSError):
                os.killpg(group, number)

    def end(self) -> None:
        """Every process gets SIGTERM once, and SIGKILL after the grace period."""
        if not self._is_ending and not self.are_gone:
            if time.monotonic() - self._warned_at > _SAME_END_S:
                self.signal(signal.SIGTERM)
            self._is_ending = True
            self.signal(signal.SIGCONT)
            self._loop.after(min(_OTHERS_AFTER_S, self._grace_s), self._terminate_others)
            self._loop.after(self._grace_s, self._kill)
            self._give_up_at = time.monotonic() + self._grace_s + GIVE_UP_S

    def _terminate_others(self) -> None:
        processes.terminate(tree.descendants(), self._warned_groups)

    def _kill(self) -> None:
        if time.monotonic() < self._give_up_at:
            self.signal(signal.SIGKILL)
            tree.signal_all([process.pid for process in tree.descendants()], signal.SIGKILL)
            self._loop.after(_KILL_AGAIN_S, self._kill)
        else:
            self.result = self.result._replace(all_dead=False)
            self._conclude()

    def reap(self) -> None:
        while not self.are_gone:
            try:
                pid, wait_status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self._conclude()
                return
            if not pid:
                if not self.running:  # What the tasks left behind ends with the job.
                    self.end()
                return
            task, so_far = self.running.pop(pid, None), self.result
            peak_bytes, cpu_s = _own_peak_bytes(usage.ru_maxrss), usage.ru_utime + usage.ru_stime
            if task:  # Tasks run side by side, so their peaks add up.
                self.result = Result(
                    max(so_far.wait_status, wait_status),
                    max(so_far.status, tree.shell_status(wait_status)),
                    so_far.peak_memory_bytes + peak_bytes,
                    so_far.cpu_s + cpu_s,
                )
                self._on_exit(task, wait_status)
            else:
                peak_bytes = max(so_far.peak_memory_bytes, peak_bytes)
                self.result = Result(*so_far[:2], peak_bytes, so_far.cpu_s + cpu_s)

    def _conclude(self) -> None:
        self.are_gone = True
        self.running.clear()
        self._loop.cancel(self._terminate_others, self._kill)
        self._on_gone()
