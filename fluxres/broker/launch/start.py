"""The process that the user started. It only passes signals on, and waits.

The work is the supervisor's, its child. With two processes, whichever is killed outright, the
other is left to end the instance.
"""

import contextlib
import os
import signal
import socket
import sys

from fluxres.broker.launch.command import PASSED_SIGNALS, Command
from fluxres.broker.launch.supervisor import Supervisor
from fluxres.broker.settings import Settings
from fluxres.process import tree
from fluxres.shell.processes import end_shells

_POLL_SHELLS_S = 0.01


def run_instance(settings: Settings, command: Command) -> int:
    """Run an instance to its end, and return the status to exit with."""
    ignored = {
        number for number in tree.ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_IGN
    }
    ending = set(tree.ENDING_SIGNALS) - (ignored & {signal.SIGHUP})  # nohup.
    awaited = {*ending, *PASSED_SIGNALS, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    tree.become_subreaper()
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)

    def supervise() -> int:
        ours.close()
        return Supervisor(settings, command, theirs).run()

    supervisor = tree.fork(supervise)
    theirs.close()
    settings.close_listener()
    while not (ended := os.waitpid(supervisor, os.WNOHANG))[0]:
        info = signal.sigwaitinfo(awaited)
        if info.si_signo != signal.SIGCHLD:
            from_terminal = info.si_code > 0  # The kernel sent it, to the command as well.
            with contextlib.suppress(OSError):
                ours.send(bytes([info.si_signo, from_terminal]))
    if os.WIFSIGNALED(ended[1]):
        end_shells(lambda: not signal.sigtimedwait(ending, _POLL_SHELLS_S))
        tree.kill_descendants()
        Supervisor.remove_rundir(os.fsdecode(ours.recv(4096)))
        print("fluxres: the instance's supervisor was killed", file=sys.stderr)
    return tree.shell_status(ended[1])
