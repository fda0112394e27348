"""Starts one program, with its descriptors, binding, resource limits and cgroup."""

import contextlib
import errno
import fcntl
import functools
import os
import resource
import signal
import termios
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fluxres.process import tree

Limits = Mapping[int, tuple[int, int]]  # Soft and hard, by resource.

_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_BIND_THE_SHELL_TOO = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_CPU)

own_limit = functools.cache(resource.getrlimit)


class CgroupError(OSError):
    """The new process could not enter its cgroup."""


class Launch(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]
    fds: Sequence[int]  # Its stdin, stdout and stderr.
    cpus: Sequence[int]
    limits: Limits
    has_pty: bool  # Whether its stdout is to be its controlling terminal.
    join_cgroup: Callable[[], None] | None


def changed_limits(soft_limits: Mapping[str, int]) -> tuple[Limits, list[str]]:
    """The limits that differ from the shell's, and the names of those that its hard limit caps."""
    limits, capped = {}, []
    for name, asked in soft_limits.items():
        kind = getattr(resource, f"RLIMIT_{name.upper()}")
        own, hard = own_limit(kind)
        soft = asked if hard == resource.RLIM_INFINITY or 0 <= asked <= hard else hard
        if soft != asked:
            capped.append(name)
        if soft != own:
            limits[kind] = soft, hard
    return limits, capped


def spawn(launch: Launch) -> int:
    """Returns the pid of a process in a session of its own. Raises OSError if it cannot start."""
    path = _find_program(launch.command[0], launch.environment.get("PATH", os.defpath))
    if not launch.cpus:
        return _start(path, launch)
    own_cpus = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):  # The CPUs have gone offline.
        os.sched_setaffinity(0, launch.cpus)  # The child inherits this.
    try:
        return _start(path, launch)
    finally:
        os.sched_setaffinity(0, own_cpus)


def _find_program(name: str, search_path: str) -> str:
    """As execvp does, but on the task's PATH."""
    if "/" in name:
        return name
    paths = [f"{folder or '.'}/{name}" for folder in search_path.split(":")]
    for path in paths:
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    number = errno.EACCES if any(map(os.path.isfile, paths)) else errno.ENOENT
    raise OSError(number, os.strerror(number))


def _start(path: str, launch: Launch) -> int:
    """posix_spawn costs a third of a fork, but can only pass on what the shell has itself."""
    limits = launch.limits
    most_files = limits.get(resource.RLIMIT_NOFILE, own_limit(resource.RLIMIT_NOFILE))[0]
    if (
        launch.has_pty
        or launch.join_cgroup
        or max(launch.fds) >= most_files
        or any(kind in limits for kind in _BIND_THE_SHELL_TOO)
    ):
        return _fork_and_exec(path, launch)
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(launch.fds)]
    try:
        for kind, limit in limits.items():
            resource.setrlimit(kind, limit)
        return os.posix_spawn(
            path,
            list(launch.command),
            launch.environment,
            file_actions=actions,
            setsid=True,
            setsigdef=_PYTHON_IGNORES,
        )
    except NotImplementedError:  # This Python was built for an old glibc, as conda's is.
        pass
    finally:
        for kind in limits:
            resource.setrlimit(kind, own_limit(kind))
    return _fork_and_exec(path, launch)


def _fork_and_exec(path: str, launch: Launch) -> int:
    """The child reports an errno if it fails, negated if the cgroup was the cause."""
    pid, number = tree.fork_and_exec(lambda: _exec(path, launch))
    if not number:
        return pid
    raise (CgroupError if number < 0 else OSError)(abs(number), os.strerror(abs(number)))


def _exec(path: str, launch: Launch) -> int:
    try:
        if launch.join_cgroup:
            launch.join_cgroup()
    except OSError as error:
        return -(error.errno or errno.EPERM)
    try:
        os.setsid()
        for number, fd in enumerate(launch.fds):
            os.dup2(fd, number)
        if launch.has_pty:
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)
        for number in _PYTHON_IGNORES:
            signal.signal(number, signal.SIG_DFL)
        for kind, limit in launch.limits.items():
            resource.setrlimit(kind, limit)
        os.execve(path, list(launch.command), launch.environment)
    except MemoryError:
        return errno.ENOMEM
    except OSError as error:
        return error.errno or errno.EINVAL
