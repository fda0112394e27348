"""Forks, adopts, reaps and ends the processes below this one, on Linux.

Helper processes import this as they start, so it needs neither asyncio nor `typing`.
"""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MFD_CLOEXEC = 1
_FIRST_POLL_S, _LAST_POLL_S = 0.001, 0.05
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")

_libc = ctypes.CDLL(None, use_errno=True)  # Opened once, and not in each shell that is forked.


def become_subreaper() -> None:
    """Descendants whose parent dies become this process's children, so no daemon gets away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(number: int = signal.SIGKILL) -> None:
    """Have this signal sent to this process when the thread that forked it ends."""
    _prctl(_PR_SET_PDEATHSIG, number)


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def memory_file(name: str) -> int:
    """`os.memfd_create`, which a Python that was built for an old glibc lacks, as conda's is."""
    fd: int = _libc.memfd_create(name.encode(), _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return fd


def fork(main: Callable[[], int]) -> int:
    """Run `main` in a child, which exits with its result and never returns into the caller."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = main()
        sys.stdout.flush()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def fork_and_exec(become: Callable[[], int]) -> tuple[int, int]:
    """`become` runs in a child. It execs a program, or returns a number that says why it cannot.

    Returns the pid and 0 once the program runs. Otherwise the number comes in place of the 0, and
    the child has been reaped.
    """
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as failure:
        try:
            if not (pid := os.fork()):
                try:
                    os.write(writer, b"%d" % become())
                finally:
                    os._exit(126)
        finally:
            os.close(writer)
        number = int(failure.read(16) or 0)
    if number:
        os.waitpid(pid, 0)
    return pid, number


def sigchld_fd() -> int:
    """A descriptor for `select` that becomes readable when a child ends. Read it to clear it."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader


def reap() -> dict[int, int]:
    """Collect every child that has ended, without waiting. Returns their wait statuses, by pid."""
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = ended[1]
    return statuses


def has_children() -> bool:
    """Children that have ended are reaped first, and do not count."""
    reap()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def shell_status(wait_status: int) -> int:
    """The exit code, or 128 plus the number of the signal that ended the process."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


class Process:
    """What /proc/PID/stat tells."""

    __slots__ = ("group", "name", "parent", "pid", "resident_bytes")

    def __init__(self, pid: int, stat: bytes) -> None:
        before, _, after = stat.rpartition(b")")  # A name may hold a ")".
        self.pid, self.name, fields = pid, before.partition(b"(")[2], after.split()
        self.parent, self.group = int(fields[1]), int(fields[2])
        self.resident_bytes = int(fields[21]) * _PAGE_BYTES


def every_pid() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def read_processes(pids: Iterable[int]) -> list[Process]:
    """Leaves out those that have gone."""
    found = []
    for pid in pids:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", 0) as file:
            found.append(Process(pid, file.read(4096)))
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
    """Those that await reaping are included."""
    return own_descendants(read_processes(every_pid()), spared)


def signal_all(pids: Iterable[int], number: int) -> bool:
    """Returns whether any got the signal. A process may have ended, or taken another user's id."""
    was_sent = False
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            was_sent = True
    return was_sent


def kill_all(
    find_pids: Callable[[], Collection[int]], *, grace_s: float = 0.0, give_up_s: float = 10.0
) -> None:
    """End a set of processes, which may fork meanwhile. Blocks until `find_pids` finds none.

    With `grace_s`, they first get SIGTERM and that long to exit. A process that is stuck in a
    driver outlives SIGKILL until the driver lets go, so it is waited for only `give_up_s`.
    """
    if grace_s > 0:
        signal_all(find_pids(), signal.SIGTERM)
        _poll_while(lambda: bool(find_pids()), grace_s)
    _poll_while(lambda: signal_all(find_pids(), signal.SIGKILL), give_up_s)


def kill_descendants(*, grace_s: float = 0.0, give_up_s: float = 10.0) -> None:
    """End and reap everything below this process, which must be a subreaper."""

    def living() -> list[int]:
        return [process.pid for process in descendants()] if has_children() else []

    kill_all(living, grace_s=grace_s, give_up_s=give_up_s)


def _poll_while(condition: Callable[[], bool], timeout_s: float) -> None:
    deadline, pause_s = time.monotonic() + timeout_s, _FIRST_POLL_S
    while condition() and (left_s := deadline - time.monotonic()) > 0:
        time.sleep(min(pause_s, left_s))
        pause_s = min(2 * pause_s, _LAST_POLL_S)
