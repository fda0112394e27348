"""Tells which run a process belongs to. The shepherd imports this: stdlib only.

A daemon sheds its session, its process group and its environment, but inherits its resource
limits. Linux has not enforced RLIMIT_LOCKS since 2.4.25, so its soft value can carry a mark.
"""

import contextlib
import os
import resource
from collections.abc import Iterator

_RLIMIT_LOCKS = 10  # Python's resource module has no name for it.


def mark_new_children(mark: int) -> None:
    _, hard = resource.getrlimit(_RLIMIT_LOCKS)
    resource.setrlimit(_RLIMIT_LOCKS, (mark if hard < 0 else mark % (hard + 1), hard))


def own_mark() -> int:
    return resource.getrlimit(_RLIMIT_LOCKS)[0]


def mark_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    return None


def every_pid() -> Iterator[int]:
    return map(int, filter(str.isdigit, os.listdir("/proc")))
