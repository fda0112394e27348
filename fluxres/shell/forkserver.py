"""The warm process that forks one broker's shells, and ends what a killed shell leaves behind.

The broker sends it a number and two sockets for each new shell: one that leads to the broker, and
one that listens for later brokers. Once the shell has exited and nothing of its job is left, it
answers with that number and a verdict, and closes its copy of the second socket. Shells do not
depend on it: their jobs go on if it dies.
"""

import contextlib
import gc
import os
import signal
import socket
import time

from fluxres.process import cgroup, tree
from fluxres.shell import processes
from fluxres.shell.channel import pack
from fluxres.shell.loop import Loop
from fluxres.shell.main import Shell, catch_signals
from fluxres.shell.tasks import GIVE_UP_S

_GRACE_S = 2.0  # For the processes of a shell that was killed.
_SWEEP_AGAIN_S = 0.05


class ForkServer:
    def __init__(self, broker: socket.socket) -> None:
        self._broker, self._loop = broker, Loop()
        self._has_broker = True
        self._umask = os.umask(0)
        os.umask(self._umask)
        self._shells: dict[int, int] = {}  # The broker's number for each, by pid.
        self._listeners: dict[int, int] = {}  # By that number.
        self._killed: list[int] = []  # The numbers of the shells whose processes are being ended.
        self._killed_pids: list[int] = []
        self._warned: set[int] = set()  # The pids that have had SIGTERM.
        self._unkillable: set[int] = set()
        self._kill_at = 0.0
        self._signals = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._signals[1], warn_on_full_buffer=False)
        self._loop.watch(self._signals[0], self._reap)
        self._loop.watch(broker.fileno(), self._fork)

    def serve(self) -> None:
        while self._has_broker or self._shells or self._killed:
            self._loop.turn()

    def _tell(self, number: int, *, all_dead: bool, failure: str = "") -> None:
        os.close(self._listeners.pop(number))
        with contextlib.suppress(OSError):
            self._broker.send(pack((number, all_dead, failure)))

    def _fork(self) -> None:
        data, fds = b"", list[int]()
        with contextlib.suppress(ConnectionError):
            data, fds, _, _ = socket.recv_fds(self._broker, 32, 2)
        if not data:
            self._has_broker = False
            self._loop.watch(self._broker.fileno())
            return
        self._listeners[number := int(data)] = fds[1]
        try:
            self._shells[tree.fork(lambda: self._become_shell(*fds))] = number
        except OSError as error:
            self._tell(number, all_dead=True, failure=error.strerror or "")
        os.close(fds[0])

    def _become_shell(self, broker: int, listener: int) -> int:
        os.set_inheritable(broker, False)
        os.set_inheritable(listener, False)
        shell = Shell(broker, listener, self._umask)
        for inherited in {self._broker.detach(), *self._signals, *self._listeners.values()} - {
            listener
        }:
            os.close(inherited)
        return shell.serve()

    def _reap(self) -> None:
        os.read(self._signals[0], 4096)
        before = len(self._killed)
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, wait_status = change
                if pid not in self._shells:
                    continue
                if os.WIFSTOPPED(wait_status):  # A task that stops its parent could never be ended.
                    os.kill(pid, signal.SIGCONT)
                elif wait_status:
                    self._killed.append(self._shells.pop(pid))
                    self._killed_pids.append(pid)
                else:
                    self._tell(self._shells.pop(pid), all_dead=True)
        if len(self._killed) > before:
            fresh = [stray for stray in self._strays() if stray.pid not in self._warned]
            processes.terminate(fresh)
            self._warned.update(stray.pid for stray in fresh)
            self._kill_at = time.monotonic() + _GRACE_S
        if self._killed:
            self._loop.after(0 if len(self._killed) > before else _SWEEP_AGAIN_S, self._sweep)

    def _strays(self) -> list[tree.Process]:
        return tree.descendants(spared=self._shells.keys() | self._unkillable)

    def _sweep(self) -> None:
        pids, overdue_s = [stray.pid for stray in self._strays()], time.monotonic() - self._kill_at
        if overdue_s >= 0:
            tree.signal_all(pids, signal.SIGKILL)
        if pids and overdue_s < GIVE_UP_S:
            self._loop.after(_SWEEP_AGAIN_S, self._sweep)
            return
        self._unkillable.update(pids)
        self._warned.clear()
        cgroup.remove_stale()
        while self._killed_pids:
            _remove_mpi_folders(self._killed_pids.pop())
        while self._killed:
            self._tell(self._killed.pop(), all_dead=not pids)


def _remove_mpi_folders(shell_pid: int) -> None:
    import glob  # Not at the top, where every shell would pay for these.
    import shutil

    from fluxres.shell.mpi.pmix import folder_of

    for folder in glob.glob(f"{folder_of(shell_pid)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def main(broker_fd: int) -> None:
    tree.become_subreaper()
    processes.name_this_process(b"fluxres-fork")
    catch_signals()
    cgroup.remove_stale()
    # A path such as a link to /dev/stdout must fail to open, and not lead to the broker's streams.
    with socket.socket(socket.AF_UNIX) as unopenable:
        for fd in range(3):
            os.dup2(unopenable.fileno(), fd)
    server = ForkServer(socket.socket(fileno=broker_fd))
    gc.freeze()  # Or the first collection in each shell would copy every shared page.
    server.serve()
