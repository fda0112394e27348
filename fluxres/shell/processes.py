"""The processes below this one, as /proc shows them."""

import contextlib
import os
import signal
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from fluxres.process import tree

SHELL_NAME = b"fluxres-shell"  # What `ps` and `top` call a shell.

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    pid: int
    name: bytes
    parent: int
    group: int
    resident_bytes: int


def read_processes(pids: Iterable[int]) -> list[Process]:
    """Leaves out those that have gone."""
    found = []
    for pid in pids:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", 0) as file:
            before, _, after = file.read(4096).rpartition(b")")  # A name may hold a ")".
            name, fields = before.partition(b"(")[2], after.split()
            size = int(fields[21]) * _PAGE_BYTES
            found.append(Process(pid, name, int(fields[1]), int(fields[2]), size))
    return found


def own_descendants(among: Iterable[Process], spared: Collection[int] = ()) -> list[Process]:
    """Parents come first. The pids in `spared` are left out, with all that is below them."""
    children: dict[int, list[Process]] = {}
    for process in among:
        if process.pid not in spared:
            children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def descendants(spared: Collection[int] = ()) -> list[Process]:
    return own_descendants(read_processes(tree.every_pid()), spared)


def terminate(processes: Iterable[Process], warned_groups: Collection[int] = ()) -> None:
    """Send each process SIGTERM, unless its group has had it. Many take a second one as "now".

    The shell of a nested instance passes the signal on by itself. `processes` has parents first.
    """
    below_a_shell: set[int] = set()
    for process in processes:
        if process.name == SHELL_NAME or process.parent in below_a_shell:
            below_a_shell.add(process.pid)
        if process.parent not in below_a_shell and process.group not in warned_groups:
            tree.signal_all([process.pid], signal.SIGTERM)
            tree.signal_all([process.pid], signal.SIGCONT)


def end_shells(pause: Callable[[], bool]) -> None:
    """Have the shells below this process end their jobs, and wait for them to exit.

    An instance that ends does this before it kills what is left, so that its jobs get their grace
    periods. `pause` waits for a moment, and returns False to give up.
    """
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Is there a child at all?
        shells = [process for process in descendants() if process.name == SHELL_NAME]
        terminate(shells)
        # One that has exited but was not reaped has no memory.
        while any(p.resident_bytes for p in read_processes(s.pid for s in shells)) and pause():
            pass


def name_this_process(name: bytes) -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb", 0) as file:
        file.write(name)
