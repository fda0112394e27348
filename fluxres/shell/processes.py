"""Tells shells from other processes, so that each process of a job gets SIGTERM only once."""

import contextlib
import os
import signal
from collections.abc import Callable, Collection, Iterable

from fluxres.process import tree
from fluxres.process.tree import Process, descendants, read_processes

SHELL_NAME = b"fluxres-shell"  # What `ps` and `top` call a shell.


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
