"""Forking, and the Linux process facts that a clean end depends on."""

import contextlib
import ctypes
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_PR_SET_CHILD_SUBREAPER = 36
_MAX_TMPDIR_BYTES = 70  # A socket's whole path may have 107.


def short_tmpdir() -> str:
    folder = tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= _MAX_TMPDIR_BYTES else "/tmp"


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
        traceback.print_exc()
    finally:
        os._exit(status)


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def adopt_orphans() -> None:
    """Descendants whose parent dies become this process's children, and not init's."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            after_name = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            if int(after_name[1]) == os.getpid():
                found.append(int(name))
    return found


def kill_descendants() -> None:
    """End and reap everything below this process, which must have called `adopt_orphans`."""
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        killed = []
        for pid in children():
            with contextlib.suppress(PermissionError):  # It took another user's id.
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
        if not killed:
            return
        for pid in killed:
            os.waitpid(pid, 0)
