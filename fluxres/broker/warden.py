"""The process that runs one command for `commands.py`, and kills it if its time or its broker ends.

Orphans become its children, so none gets away by leaving the process group. It runs as a script on
the standard library alone. The order comes on stdin and the result goes to stdout, marshalled.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_CHUNK_BYTES = 2**20  # All that a pipe can hold.
_SWEEP_AGAIN_S = 0.01
_GIVE_UP_S = 1.0  # On a process that is stuck in a driver, and dies once that lets go.
_LONGEST_WAIT_S = 3600.0


def _run(
    argv: list[str], env: dict[str, str], stdin: bytes, timeout_s: float, limit: int, merge: bool
) -> tuple[int | None, bytes, bytes, bool]:
    wakeup, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    (out, their_out), (err, their_err) = os.pipe(), os.pipe()
    os.pwrite(their_in := os.memfd_create("stdin"), stdin, 0)
    theirs = [their_in, their_out, their_out if merge else their_err]
    pid = os.posix_spawnp(
        argv[0],
        argv,
        env,
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(theirs)],
        setsid=True,  # It may signal its own group.
        setsigdef=signal.valid_signals(),
    )
    kept, cut = {out: bytearray(), err: bytearray()}, set()
    status, deadline = None, time.monotonic() + timeout_s

    def read(wait_s: float) -> bool:
        """Whether the broker is still there. The pipes never end: this process holds both ends."""
        ready = select.select([0, wakeup, out, err], [], [], min(wait_s, _LONGEST_WAIT_S))[0]
        for fd in ready:
            data = os.read(fd, _CHUNK_BYTES)
            if fd in kept:
                kept[fd] += data
                if (excess := len(kept[fd]) - limit) > 0:
                    del kept[fd][limit // 2 : limit // 2 + excess]
                    cut.add(fd)
        return 0 not in ready

    while status is None and (left_s := deadline - time.monotonic()) > 0 and read(left_s):
        status = _reap().get(pid)
    if status is None:
        _kill_descendants()
    read(0)
    return status, bytes(kept[out]), bytes(kept[err]), out in cut


def _reap() -> dict[int, int]:
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def _kill_descendants() -> None:
    deadline = time.monotonic() + _GIVE_UP_S
    while pids := _descendants():
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if time.monotonic() > deadline:
            return
        time.sleep(_SWEEP_AGAIN_S)
        _reap()


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(EOFError, BrokenPipeError), open(1, "wb") as result:
        try:
            marshal.dump(_run(*marshal.load(sys.stdin.buffer)), result)
        except OSError as error:
            marshal.dump(error.errno, result)


if __name__ == "__main__":
    _main()
