"""Runs a command that must not outlive its lease.

A guard, in a session of its own, renews the lease and is the command's parent. Whichever of
the guard and this process is killed, the other kills all below it, and only then releases.
"""

import contextlib
import errno
import os
import signal
import subprocess
import threading
import time

from fluxres.cli.output import tell
from fluxres.cli.pool.holder import Holder
from fluxres.model.errors import describe
from fluxres.model.pools import environment_of
from fluxres.process import tree
from fluxres.process.errors import cannot_run
from fluxres.wire.message import Json

_TICK_S = 0.05
_KILL_AFTER_S = 2.0
_AWAITED = {signal.SIGCHLD, signal.SIGUSR1, signal.SIGUSR2, *tree.ENDING_SIGNALS}


def run_guarded(command: list[str], holder: Holder, lease: Json) -> int:
    front = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)

    def prepare() -> None:
        tree.die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def guard() -> int:
        tree.become_subreaper()
        try:
            child = subprocess.Popen(
                command,
                env=os.environ | environment_of(lease),
                close_fds=False,
                preexec_fn=prepare,  # noqa: PLW1509 - No threads yet.
            )
        except OSError as error:
            tell(cannot_run(command[0], error))
            return 127 if error.errno == errno.ENOENT else 126
        # The command stays in the caller's group, and has the terminal. With a parent in another
        # group of the same session, its exit could orphan that group, which means a SIGHUP.
        os.setsid()
        try:
            return _watch(child, holder, front)
        finally:
            tree.kill_descendants()
            if os.getppid() != front:
                holder.release()

    tree.become_subreaper()
    pid = tree.fork(guard)
    holder.hang_up()
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        came = signal.sigwaitinfo(_AWAITED)
        if came.si_code <= 0:  # From a process. The terminal's have reached the command already.
            os.kill(pid, came.si_signo)
    tree.kill_descendants()
    return tree.shell_status(ended[1])


def _watch(child: subprocess.Popen[bytes], holder: Holder, front: int) -> int:
    """SIGTERM comes early enough for SIGKILL to come before the lease can have lapsed."""
    threading.Thread(target=holder.keep, daemon=True).start()
    grace_s = min(_KILL_AFTER_S, holder.ttl_s / 5)
    while (status := _status(child)) is None and os.getppid() == front:
        if holder.loss or time.monotonic() > holder.safe_until - 2 * grace_s:
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0, min(grace_s, holder.safe_until - time.monotonic())))
            tree.kill_descendants()
            tell(f"the command was ended: {describe(holder.loss or holder.lapse())}")
            return 1
        if (came := signal.sigtimedwait(_AWAITED, _TICK_S)) and came.si_signo != signal.SIGCHLD:
            os.kill(child.pid, came.si_signo)
    return 1 if status is None else status


def _status(child: subprocess.Popen[bytes]) -> int | None:
    """The orphans that have ended are reaped too."""
    status = tree.reap().get(child.pid)
    return None if status is None else tree.shell_status(status)
