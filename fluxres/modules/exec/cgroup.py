"""Memory limits, by a cgroup of version 1 or 2. The shepherd imports this: stdlib only."""

import contextlib
import functools
import os
import re

PARENT_VARIABLE = "FLUXRES_CGROUP"

_NAME = re.compile(r"fluxres-([0-9]+)-[0-9a-f]+")


def _read(*path: str) -> str:
    with open(os.path.join(*path)) as file:
        return file.read()


def _write(folder: str, name: str, value: object) -> None:
    fd = os.open(os.path.join(folder, name), os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    finally:
        os.close(fd)


def _parent() -> str:
    """The folder that the site names, else this process's own memory cgroup."""
    if named := os.environ.get(PARENT_VARIABLE):
        return named
    lines = [line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines()]
    for _, controllers, path in lines:
        if "memory" in controllers.split(","):
            return f"/sys/fs/cgroup/memory{path}"
    return "/sys/fs/cgroup" + next((path for _, names, path in lines if not names), "")


def _remove(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


@functools.cache
def _remove_stale(parent: str) -> None:
    """Once: the empty cgroups of shepherds that were killed."""
    for name in os.listdir(parent):
        if (ours := _NAME.fullmatch(name)) and not os.path.exists(f"/proc/{ours[1]}"):
            _remove(os.path.join(parent, name))


class Cgroup:
    """Raises OSError where one cannot be had."""

    def __init__(self, mark: int, limit_bytes: int) -> None:
        parent = _parent()
        self._is_v2 = not os.path.exists(os.path.join(parent, "memory.limit_in_bytes"))
        if self._is_v2 and "memory" not in _read(parent, "cgroup.subtree_control").split():
            _write(parent, "cgroup.subtree_control", "+memory")
        _remove_stale(parent)
        self._folder = os.path.join(parent, f"fluxres-{os.getpid()}-{mark:x}")
        os.mkdir(self._folder)
        try:
            _write(
                self._folder, "memory.max" if self._is_v2 else "memory.limit_in_bytes", limit_bytes
            )
        except OSError:
            self.remove()
            raise
        swap = (
            ("memory.swap.max", 0) if self._is_v2 else ("memory.memsw.limit_in_bytes", limit_bytes)
        )
        with contextlib.suppress(OSError):  # The kernel may not account for swap.
            _write(self._folder, *swap)

    def join(self) -> None:
        """For a new process, which has one thread."""
        _write(self._folder, "cgroup.procs" if self._is_v2 else "tasks", 0)

    def ran_out(self) -> bool:
        """Whether the kernel killed a process here for want of memory."""
        with contextlib.suppress(OSError):
            events = _read(self._folder, "memory.events" if self._is_v2 else "memory.oom_control")
            return dict(map(str.split, events.splitlines())).get("oom_kill", "0") != "0"
        return False

    def remove(self) -> None:
        _remove(self._folder)
