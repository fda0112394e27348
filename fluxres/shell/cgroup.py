"""A memory cgroup, of version 1 or 2, for a job's tasks on one node."""

import contextlib
import errno
import functools
import os
import re

PARENT_VARIABLE = "FLUXRES_CGROUP"

_NAME = re.compile(r"fluxres-([0-9]+)-[0-9a-f]+")
_MOVES = 5  # A process may fork while its group is being emptied.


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


def _is_v1(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "memory.limit_in_bytes"))


def _find_parent() -> tuple[str, bool]:
    """The group under which jobs' groups go, and whether it was delegated to this instance."""
    if named := os.environ.get(PARENT_VARIABLE):
        return named, True
    lines = [line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines()]
    for _, controllers, path in lines:
        if "memory" in controllers.split(","):
            return f"/sys/fs/cgroup/memory{path}", False
    own = "/sys/fs/cgroup" + next((path for _, names, path in lines if not names), "")
    # The broker is in its unit's group, or in the subgroup that it or systemd made for it.
    for folder in (own, os.path.dirname(own)) if own.endswith("/broker") else (own,):
        with contextlib.suppress(OSError):
            if os.getxattr(folder, "user.delegate") == b"1":
                return folder, True
    return own, False


@functools.cache
def _prepare_parent() -> str:
    """Version 2 gives memory limits to a group's children only while the group has no process.

    So, as systemd's CGROUP_DELEGATION.md asks, a delegated group's processes move to a subgroup.
    """
    parent, is_delegated = _find_parent()
    if _is_v1(parent) or "memory" in _read(parent, "cgroup.subtree_control").split():
        return parent
    for moves_left in reversed(range(_MOVES)):
        try:
            _write(parent, "cgroup.subtree_control", "+memory")
            break
        except OSError as error:
            if not (error.errno == errno.EBUSY and is_delegated and moves_left):
                raise
        os.makedirs(leaf := os.path.join(parent, "broker"), exist_ok=True)
        for pid in _read(parent, "cgroup.procs").split():
            with contextlib.suppress(ProcessLookupError):
                _write(leaf, "cgroup.procs", pid)
    return parent


def _remove(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def remove_stale() -> None:
    """Remove the empty groups of shells that were killed."""
    with contextlib.suppress(OSError):
        parent, _ = _find_parent()
        for name in os.listdir(parent):
            if (ours := _NAME.fullmatch(name)) and not os.path.exists(f"/proc/{ours[1]}"):
                _remove(os.path.join(parent, name))


class Cgroup:
    """Raises OSError where one cannot be had."""

    def __init__(self, limit_bytes: int) -> None:
        parent = _prepare_parent()
        self._is_v1 = _is_v1(parent)
        self.folder = os.path.join(parent, f"fluxres-{os.getpid()}-{os.urandom(4).hex()}")
        os.mkdir(self.folder)
        try:
            _write(
                self.folder, "memory.limit_in_bytes" if self._is_v1 else "memory.max", limit_bytes
            )
        except OSError:
            self.remove()
            raise
        with contextlib.suppress(OSError):  # The kernel may not account for swap.
            if self._is_v1:
                _write(self.folder, "memory.memsw.limit_in_bytes", limit_bytes)
            else:
                _write(self.folder, "memory.swap.max", 0)

    def join(self) -> None:
        """For a new process, which has one thread."""
        _write(self.folder, "tasks" if self._is_v1 else "cgroup.procs", 0)

    def ran_out(self) -> bool:
        """Whether the kernel killed a process here for want of memory."""
        with contextlib.suppress(OSError):
            events = _read(self.folder, "memory.oom_control" if self._is_v1 else "memory.events")
            return dict(map(str.split, events.splitlines())).get("oom_kill", "0") != "0"
        return False

    def remove(self) -> None:
        _remove(self.folder)
