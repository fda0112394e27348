"""A job's cgroup on one node, of version 1 or 2, which limits its memory, CPUs and more.

A shell makes one for its job, and the root service for a guest's shell.
"""

import contextlib
import errno
import functools
import os
import re
from collections.abc import Iterable, Iterator

from fluxres.process import devicefilter, tree

PARENT_VARIABLE = "FLUXRES_CGROUP"

_MOUNT = "/sys/fs/cgroup"
_NAME = re.compile(r"fluxres-([0-9]+)-[0-9a-f]+")
_MOVES = 5  # A process may fork while its group is being emptied.
_KILL_S = 2.0
# A file by which each controller's groups of version 1 are known.
_V1_FILES = {
    "memory": "memory.limit_in_bytes",
    "cpuset": "cpuset.cpus",
    "devices": "devices.deny",
    "pids": "pids.max",
}


def _read(*path: str) -> str:
    with open(os.path.join(*path), "rb", 0) as file:
        return file.readall().decode()


def _write(folder: str, name: str, value: object) -> None:
    path = os.path.join(folder, name)
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(fd)


def _has(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name))


def _is_v1(folder: str) -> bool:
    return _has(folder, "tasks")


def _find_parent(controller: str) -> tuple[str, bool]:
    """The group under which jobs' groups go, and whether it was delegated to this instance.

    Version 1 has a tree for each controller, and version 2 one for all.
    """
    named = os.environ.get(PARENT_VARIABLE)
    if named and (not _is_v1(named) or _has(named, _V1_FILES[controller])):
        return named, True
    lines = [line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines()]
    for _, controllers, path in lines:
        if controller in controllers.split(","):
            return f"{_MOUNT}/{controller}{path}", False
    own = _MOUNT + next((path for _, names, path in lines if not names), "")
    # The broker is in its unit's group, or in the subgroup that it or systemd made for it.
    for folder in (own, os.path.dirname(own)) if own.endswith("/broker") else (own,):
        with contextlib.suppress(OSError):
            if os.getxattr(folder, "user.delegate") == b"1":
                return folder, True
    return own, False


@functools.cache
def _prepare_parent(controller: str) -> str:
    """Version 2 gives a controller to a group's children only while the group has no process.

    So, as systemd's CGROUP_DELEGATION.md asks, a delegated group's processes move to a subgroup.
    The kernel would take cpuset without that, but no process could then enter the children.
    """
    parent, is_delegated = _find_parent(controller)
    if _is_v1(parent) or controller in _read(parent, "cgroup.subtree_control").split():
        return parent
    if controller == "devices":  # Version 2 has filters in place of that controller.
        return parent
    moves_left = _MOVES
    # Only the root of the tree has no type, and it may hold processes.
    while _has(parent, "cgroup.type") and (pids := _read(parent, "cgroup.procs").split()):
        if not (is_delegated and moves_left):
            raise OSError(errno.EBUSY, "it holds processes", parent)
        moves_left -= 1
        os.makedirs(leaf := os.path.join(parent, "broker"), exist_ok=True)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                _write(leaf, "cgroup.procs", pid)
    _write(parent, "cgroup.subtree_control", f"+{controller}")
    return parent


def _remove(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def remove_stale() -> None:
    """Remove the empty groups of shells that were killed."""
    for controller in _V1_FILES:
        with contextlib.suppress(OSError):
            parent, _ = _find_parent(controller)
            for name in os.listdir(parent):
                if (ours := _NAME.fullmatch(name)) and not os.path.exists(f"/proc/{ours[1]}"):
                    _remove(os.path.join(parent, name))


class Cgroup:
    """Each limit raises OSError where it cannot be had, and the others still hold."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self._name = f"fluxres-{os.getpid()}-{os.urandom(4).hex()}"
        self._memory_folder = ""

    @contextlib.contextmanager
    def _folder_for(self, controller: str) -> Iterator[str]:
        folder = os.path.join(_prepare_parent(controller), self._name)
        if folder in self.folders:
            yield folder
            return
        os.mkdir(folder)
        try:
            yield folder
        except OSError:
            _remove(folder)
            raise
        self.folders.append(folder)

    def limit_memory(self, limit_bytes: int) -> None:
        with self._folder_for("memory") as folder:
            is_v1 = _is_v1(folder)
            _write(folder, "memory.limit_in_bytes" if is_v1 else "memory.max", limit_bytes)
        with contextlib.suppress(OSError):  # The kernel may not account for swap.
            if is_v1:
                _write(folder, "memory.memsw.limit_in_bytes", limit_bytes)
            else:
                _write(folder, "memory.swap.max", 0)
        self._memory_folder = folder

    def limit_cpus(self, cpus: Iterable[int]) -> None:
        with self._folder_for("cpuset") as folder:
            if _is_v1(folder):  # No process may enter until this is set too.
                _write(folder, "cpuset.mems", _read(os.path.dirname(folder), "cpuset.mems"))
            _write(folder, "cpuset.cpus", ",".join(map(str, cpus)))

    def limit_processes(self, count: int) -> None:
        """Each thread counts too. Past the limit, a fork fails with EAGAIN."""
        with self._folder_for("pids") as folder:
            _write(folder, "pids.max", count)

    def hide_devices(self, paths: Iterable[str]) -> None:
        """These character devices can no longer be opened, under any name. Only root may."""
        numbers = [(os.major(rdev := os.stat(path).st_rdev), os.minor(rdev)) for path in paths]
        with self._folder_for("devices") as folder:
            if _is_v1(folder):
                for major, minor in numbers:
                    _write(folder, "devices.deny", f"c {major}:{minor} rwm")
            else:
                devicefilter.deny(folder, numbers)

    def join(self) -> None:
        """For a new process, which has one thread."""
        for folder in self.folders:
            _write(folder, "tasks" if _is_v1(folder) else "cgroup.procs", 0)

    def kill(self) -> None:
        """SIGKILL for every process here. Version 2 does it in one step, since Linux 5.14."""
        if not self.folders:
            return
        with contextlib.suppress(OSError):
            _write(self.folders[0], "cgroup.kill", 1)
        with contextlib.suppress(OSError):
            tree.kill_all(self._pids, give_up_s=_KILL_S)

    def _pids(self) -> list[int]:
        """A process of another pid namespace is listed as 0."""
        return [pid for pid in map(int, _read(self.folders[0], "cgroup.procs").split()) if pid > 1]

    def ran_out(self) -> bool:
        """Whether the kernel killed a process here for want of memory."""
        if folder := self._memory_folder:
            with contextlib.suppress(OSError):
                events = _read(folder, "memory.oom_control" if _is_v1(folder) else "memory.events")
                return dict(map(str.split, events.splitlines())).get("oom_kill", "0") != "0"
        return False

    def remove(self) -> None:
        self._memory_folder = ""
        while self.folders:
            _remove(self.folders.pop())
