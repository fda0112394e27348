"""A shell's process: it runs the jobs that its broker sends, one after the other."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from fluxres.process import tree
from fluxres.shell import processes
from fluxres.shell.brokerlink import BrokerLink
from fluxres.shell.channel import Channel, Connection
from fluxres.shell.job import Job
from fluxres.shell.linger import LingeringStarts
from fluxres.shell.loop import Loop
from fluxres.shell.plan import Message, Plan, Result

if TYPE_CHECKING:
    from fluxres.shell.guest import GuestJob

CAUGHT_SIGNALS = (*tree.ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD)
"""The fork server catches these, and its shells inherit that. A task gets the defaults at exec."""


def catch_signals() -> None:
    """For a process that is to be a shell, or to fork shells."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:  # Tasks would inherit that.
            signal.signal(number, signal.SIG_DFL)
    for number in CAUGHT_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


class Shell:
    def __init__(
        self, broker_fd: int, listener_fd: int, umask: int, only: Plan | None = None
    ) -> None:
        """A guest's shell has `only` one plan, and takes none from its broker."""
        self._loop, self._umask, self._only = Loop(), umask, only
        self._job: Job | GuestJob | None = None
        self._takes_jobs = only is None
        first, listener = Channel(self._loop, broker_fd), _Listener(self._loop, listener_fd)
        self._first = first
        broker: Connection = first if only else LingeringStarts(first, self._loop)
        self._broker = BrokerLink(broker, listener, self._loop, time, self._on_message)
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        self._loop.watch(self._signals, self._on_signals)

    def serve(self) -> int:
        tree.become_subreaper()
        processes.name_this_process(processes.SHELL_NAME)
        try:
            if self._only:
                self._start(self._only)
            while self._takes_jobs or self._job or (self._only and self._first.unsent_bytes):
                self._loop.turn()
        except Exception:
            import traceback

            self._broker.send("warning", f"a shell failed: {traceback.format_exc(-3)}")
            return 1  # The fork server ends what is left of the job.
        return 0

    def _on_message(self, message: Message) -> None:
        if message[0] == "start" and not self._only:
            self._start(Plan.unpack(message[1]))
        elif message[0] == "closed":
            self._takes_jobs = False
            if self._job:
                self._job.fail("node-failure", message[1])
        elif self._job:
            self._job.on_message(message)

    def _start(self, plan: Plan) -> None:
        if plan.guest:
            from fluxres.shell.guest import GuestJob  # Other jobs do not pay for its imports.

            self._job = GuestJob(self._loop, plan, self._broker.send, self._on_done)
        else:
            self._job = Job(self._loop, plan, self._broker.send, self._on_done)
        self._job.start()

    def _on_signals(self) -> None:
        numbers = os.read(self._signals, 4096)
        for number in set(numbers).intersection(tree.ENDING_SIGNALS):
            self._takes_jobs = False
            if self._job:
                note = f"its shell got {signal.Signals(number).name}"
                self._job.fail("node-failure", note, number)
        if self._job:
            self._job.reap()

    def _on_done(self, result: Result) -> None:
        self._job = None
        self._loop.cancel_all()
        os.chdir("/")  # So that the job's file system can be unmounted.
        os.umask(self._umask)
        self._takes_jobs &= result.all_dead  # Or the next job's processes could not be told apart.
        self._broker.send("done", result, self._takes_jobs)


class _Listener:
    def __init__(self, loop: Loop, fd: int) -> None:
        self._loop, self._socket = loop, socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd)

    def accept(self, on_broker: Callable[[Connection], None]) -> None:
        def on_readable() -> None:
            with contextlib.suppress(BlockingIOError):
                fd = self._socket.accept()[0].detach()
                self._loop.watch(self._socket.fileno())
                on_broker(Channel(self._loop, fd))

        self._socket.setblocking(False)
        self._loop.watch(self._socket.fileno(), on_readable)

    def is_removed(self, path: str) -> bool:
        """The shell of another user may not look into the folder, and so cannot tell."""
        try:
            os.stat(path)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False
