"""Keeps a job's tasks to its memory, CPUs and GPUs on one node, as far as the kernel allows."""

import os
from collections.abc import Callable

from fluxres.process.cgroup import PARENT_VARIABLE, Cgroup
from fluxres.shell.loop import Loop
from fluxres.shell.memory import MemoryWatch
from fluxres.shell.plan import Plan

_CHECK_S = 1.0
_POLLED = "memory limits are enforced by polling, since there is no cgroup"
_ONLY_BOUND = "tasks are bound to their cores but can leave them, since there is no cpuset"
_ONLY_MASKED = "tasks can reach other jobs' GPUs, since only root can hide devices"
_DELEGATE = f"set {PARENT_VARIABLE} to a cgroup that is delegated to you"


class Confinement:
    """CPUs and GPUs that the shell itself is kept from, as a guest's is, need no second cgroup."""

    def __init__(
        self, loop: Loop, plan: Plan, on_oom: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        self.cgroup = Cgroup()
        self._loop, self._plan, self._on_oom, self._warn = loop, plan, on_oom, warn
        self._watch: MemoryWatch | None = None
        self._are_gpus_out_of_reach = not any(os.access(p, os.R_OK) for p in plan.other_gpus)
        self.hides_gpus = self._are_gpus_out_of_reach
        if plan.memory_bytes:
            self._limit_memory()
        if plan.cpus and os.sched_getaffinity(0) != set(plan.cpus):
            try:
                self.cgroup.limit_cpus(plan.cpus)
            except OSError as error:
                self._tell(_ONLY_BOUND, error, _DELEGATE)
        if not self.hides_gpus:
            try:
                self.cgroup.hide_devices(plan.other_gpus)
                self.hides_gpus = True
            except OSError as error:
                self._tell(_ONLY_MASKED, error, "the root service does it for guests")

    @property
    def peak_bytes(self) -> int:
        """Known only without a cgroup."""
        return self._watch.peak_bytes if self._watch else 0

    def _limit_memory(self) -> None:
        try:
            self.cgroup.limit_memory(self._plan.memory_bytes)
            self._loop.after(_CHECK_S, self._check_again)
        except OSError as error:
            self._watch_memory(error)

    def _watch_memory(self, error: OSError) -> None:
        self._tell(_POLLED, error, _DELEGATE)
        self._watch = self._watch or MemoryWatch(self._loop, self._plan.memory_bytes, self._on_oom)

    def _tell(self, lack: str, error: OSError, mend: str) -> None:
        self._warn(f"{lack} ({error.filename}: {error.strerror}): {mend}")

    def give_up_cgroup(self, error: OSError) -> None:
        """It could be made, but a task could not enter it."""
        error.filename = self.cgroup.folders[0]
        self.cgroup.remove()
        self.hides_gpus = self._are_gpus_out_of_reach
        if self._plan.memory_bytes:
            self._watch_memory(error)
        else:
            self._tell(_ONLY_BOUND, error, _DELEGATE)

    def check_memory(self) -> None:
        if self.cgroup.ran_out():
            self._on_oom()

    def _check_again(self) -> None:
        self._loop.after(_CHECK_S, self._check_again)
        self.check_memory()

    def close(self) -> None:
        self.cgroup.remove()
