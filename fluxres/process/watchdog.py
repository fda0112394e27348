"""The parent of one command of `run.py`. It kills the command's whole tree if the caller goes away.

It is a subreaper, so no descendant gets away by leaving the process group. The command inherits
its standard streams. The command and its environment come on a control socket. Two lines answer
there: the command's pid, or minus the errno that kept it from starting, and later its wait status.
Any further byte there asks for SIGTERM to the whole tree. The status then waits for all of it.
"""

import contextlib
import marshal
import os
import select
import signal

from fluxres.process import tree


def main(control: int) -> None:
    tree.become_subreaper()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.set_inheritable(control, False)
    with contextlib.suppress(EOFError, ConnectionError), open(control, "rb") as orders:
        if (answer := _run(control, *marshal.load(orders))) is not None:
            os.write(control, b"%d\n" % answer)


def _run(control: int, argv: list[str], env: dict[str, str]) -> int | None:
    sigchld = tree.sigchld_fd()
    try:
        pid, failure = tree.fork_and_exec(lambda: _exec(argv, env))
    except OSError as error:  # There is no room for another process.
        return -(error.errno or 0)
    if failure:
        return -failure
    with contextlib.suppress(ConnectionError):  # The loop below sees that the caller has gone.
        os.write(control, b"%d\n" % pid)
    status, is_ending = None, False
    while (status := tree.reap().get(pid, status)) is None or (is_ending and tree.has_children()):
        if control not in select.select([control, sigchld], [], [])[0]:
            os.read(sigchld, 2**16)
        elif is_ending := _has_byte(control):
            tree.signal_all([process.pid for process in tree.descendants()], signal.SIGTERM)
        else:
            tree.kill_descendants(give_up_s=1.0)
            return None
    return status


def _exec(argv: list[str], env: dict[str, str]) -> int:
    """In a session of its own, since the command may signal its own group. Returns an errno.

    Some builds of Python, such as conda's, cannot ask posix_spawn for such a session.
    """
    os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        return error.errno or 0


def _has_byte(control: int) -> bool:
    with contextlib.suppress(ConnectionError):
        return bool(os.read(control, 1))
    return False
