"""Forks the brokers, runs the command once the quorum has joined, and ends everything after it."""

import contextlib
import ctypes
import errno
import gc
import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial

from fluxres.broker.launch import command as commands
from fluxres.broker.launch.brokerprocess import run_broker
from fluxres.broker.launch.command import PASSED_SIGNALS, Command
from fluxres.broker.launch.folders import make_rundir
from fluxres.broker.launch.progress import Progress, name_missing
from fluxres.broker.settings import Settings
from fluxres.model.duration import format_duration, parse_typed_duration
from fluxres.model.errors import describe, inert
from fluxres.model.idset import EMPTY, IdSet
from fluxres.process import tree
from fluxres.process.environment import given_environment
from fluxres.process.errors import cannot_run
from fluxres.shell.processes import SHELL_NAME, end_shells

_SLOW_START_S = 1.0
_PROGRESS_S = 0.2
_LAST_WORDS_S = 1.0  # For a command that itself asked for the shutdown.
_GRACE_S = 5.0
_POLL_SHELLS_S = 0.01


class _Failure(Exception):
    def __init__(self, text: str, status: int = 1) -> None:
        super().__init__(text)
        self.status = status


class Supervisor:
    def __init__(self, settings: Settings, command: Command, front: socket.socket) -> None:
        self._settings, self._command, self._front = settings, command, front
        self._brokers: dict[int, int] = {}  # The rank of each living pid.
        self._exits: dict[int, int] = {}  # The status of each pid that has ended.
        self._ranks = (
            IdSet([settings.endpoints.rank]) if settings.endpoints else IdSet.below(settings.size)
        )
        self._leader = self._command_pid = self._waiter_pid = 0
        self._online, self._ready, self._error = EMPTY, False, ""
        self._signal = 0  # The signal that asked for the end.
        self._progress = Progress(settings.site.nodes, settings.size)

    def run(self) -> int:
        self._catch_signals()
        self._lifeline, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._sources = [self._front, self._lifeline, self._wakeup]
        try:
            self._make_rundir()
            self._fork_brokers(theirs)
            self._settings.close_listener()
            self._await_quorum()
            return 128 + self._signal if self._signal else self._serve()
        except (_Failure, OSError) as error:
            self._progress.clear()
            with contextlib.suppress(OSError):
                print(f"fluxres: {inert(describe(error))}", file=sys.stderr)
            return error.status if isinstance(error, _Failure) else 1
        finally:
            self._end_brokers()
            self._end_jobs()
            tree.kill_descendants()
            self.remove_rundir(self._settings.rundir)

    @staticmethod
    def remove_rundir(path: str) -> None:
        if path:
            shutil.rmtree(path, ignore_errors=True)

    def _catch_signals(self) -> None:
        """Only the front's word counts: a signal to the whole group reaches it too."""
        tree.become_subreaper()
        if self._command.is_in_job and not os.isatty(0):
            os.setpgid(0, 0)  # The job's shell signals the front's group.
        self._wakeup, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, [*tree.ENDING_SIGNALS, *PASSED_SIGNALS])

    def _make_rundir(self) -> None:
        rundir = make_rundir()
        if self._settings.allows("allow-guest-user") or self._settings.allows("allow-root-owner"):
            os.chmod(rundir, 0o711)
        statedir = os.path.abspath(self._settings.statedir or rundir)
        self._settings = self._settings._replace(rundir=rundir, statedir=statedir)
        self._front.send(os.fsencode(rundir))

    def _fork_brokers(self, lifeline: socket.socket) -> None:
        def broker(rank: int) -> int:
            for ours in (*self._sources, self._waker):
                ours.close()
            return run_broker(rank, self._settings, lifeline)

        gc.freeze()  # Or the first collection in each broker would copy every shared page.
        # Evicting an entry of this cache would copy the page that holds its name.
        ctypes.pythonapi.PyType_ClearCache()
        self._started_at = time.monotonic()
        with lifeline:
            for rank in self._ranks:
                try:
                    pid = tree.fork(partial(broker, rank))
                except OSError as error:
                    text = f"cannot start rank {rank}: {error.strerror}. Use a smaller --size"
                    raise _Failure(text) from None
                self._brokers[pid], self._leader = rank, self._leader or pid
                self._poll(0)
                self._show_progress()
                if self._signal or self._error:
                    return

    def _await_quorum(self) -> None:
        settings = self._settings
        timeout_s = parse_typed_duration(
            settings.site.config.get("broker", {}).get("quorum-timeout", "60s")
        )
        while not self._ready and not self._signal:
            everyone = IdSet.below(settings.size)
            if self._error:
                raise _Failure(self._error)
            if self._leader in self._exits or len(self._exits) > settings.size - settings.quorum:
                dead = name_missing(
                    settings.site.nodes, self._ranks - IdSet(self._brokers.values())
                )
                raise _Failure(f"{dead} died before the quorum had joined")
            if time.monotonic() - self._started_at > timeout_s:
                missing = name_missing(settings.site.nodes, everyone - self._online)
                raise _Failure(
                    f"{missing} did not join within {format_duration(timeout_s)}: "
                    "lower --quorum or --size, or raise --conf broker.quorum-timeout"
                )
            self._show_progress()
            self._poll(_PROGRESS_S)
        self._progress.clear()

    def _show_progress(self) -> None:
        if (elapsed_s := time.monotonic() - self._started_at) > _SLOW_START_S and 0 in self._ranks:
            self._progress.show(self._online, elapsed_s)

    def _serve(self) -> int:
        if 0 not in self._ranks:  # Any other status would make the launcher kill every rank.
            self._wait(lambda: bool(self._signal or self._exits))
            if self._error:
                print(f"fluxres: {inert(self._error)}", file=sys.stderr)
            return 0
        if self._command.words:
            self._start_command()
        else:
            print(f"FLUXRES_URI={self._settings.uri(0)}", flush=True)
        self._wait_for_process(self._command_pid)
        if self._command_pid in self._exits and not (self._signal or self._leader in self._exits):
            self._after_command()
        if self._command.is_in_job and self._is_job_ending():
            self._wait(lambda: not self._command_pid or self._command_pid in self._exits)
        if self._signal:
            self._end_command(0, 0 if self._has_command_had_sigterm() else self._signal)
            return self._exits.get(self._command_pid, self._command_pid and 128 + self._signal)
        crash = self._exits.get(self._leader, 0)
        self._end_command(_LAST_WORDS_S, signal.SIGTERM)
        if crash:
            how = f"was killed by signal {crash - 128}" if crash > 128 else "failed"
            raise _Failure(self._error or f"rank 0 {how}, which ends the instance", crash)
        return self._exits.get(self._command_pid, 0)

    def _wait_for_process(self, pid: int) -> None:
        """Until it exits, or the instance must end."""
        self._wait(lambda: bool(self._signal or self._exits.keys() & {self._leader, pid}))

    def _after_command(self) -> None:
        settings, uri = self._settings, self._settings.uri(0)
        if not commands.has_had_jobs(settings.statedir):
            return
        if not self._command.waits_for_jobs:
            commands.tell_of_cut_jobs(uri, keeps_queue=settings.statedir != settings.rundir)
        elif any(commands.count_jobs(uri)):
            self._waiter_pid = tree.fork(partial(commands.wait_for_jobs, uri))
            self._wait_for_process(self._waiter_pid)

    def _is_job_ending(self) -> bool:
        """A job's shell ends it by a SIGTERM to every process, and keeps the grace period itself.

        So if this process has had one too, the command needs no second one.
        """
        patience_s = _LAST_WORDS_S if self._signal == signal.SIGTERM else 0
        return signal.sigtimedwait([signal.SIGTERM], patience_s) is not None

    def _has_command_had_sigterm(self) -> bool:
        """A job's shell signals its task's whole process group, so also a command that is in it."""
        if self._signal != signal.SIGTERM or not (ours := signal.sigtimedwait([self._signal], 0)):
            return False
        sender, command = map(tree.read_processes, ([ours.si_pid], [self._command_pid]))
        is_from_shell = any(process.name == SHELL_NAME for process in sender)
        return is_from_shell and any(process.group == os.getpgrp() for process in command)

    def _start_command(self) -> None:
        uri, program = self._settings.uri(0), self._command.words[0]
        environment = self._command.environment
        if not program:
            raise _Failure("the name of COMMAND is empty: say what to run", 127)
        try:
            self._command_pid = os.posix_spawnp(
                program,
                list(self._command.words),
                dict(environment or given_environment()) | {"FLUXRES_URI": uri, "FLUX_URI": uri},
                setsigmask=[],
                setsigdef=[signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT],
            )
        except OSError as error:
            status = 127 if error.errno == errno.ENOENT else 126
            raise _Failure(cannot_run(program, error), status) from None

    def _end_command(self, patience_s: float, first_signal: int) -> None:
        """An interactive shell ignores most signals, but not a hang-up. Signal 0 is none."""
        pid = self._command_pid
        steps = [(patience_s, first_signal), (_GRACE_S, signal.SIGHUP), (1.0, signal.SIGKILL)]
        for wait_s, number in steps:
            if not pid or self._wait(lambda: pid in self._exits, wait_s):
                return
            with contextlib.suppress(PermissionError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
        self._wait(lambda: pid in self._exits, _GRACE_S)

    def _end_brokers(self) -> None:
        """Rank 0 goes first, so that it does not record the others' going as failures."""
        if self._leader in self._brokers:
            os.kill(self._leader, signal.SIGTERM)
            os.kill(self._leader, signal.SIGCONT)
            self._wait(lambda: self._leader in self._exits, _GRACE_S)
        self._lifeline.shutdown(socket.SHUT_WR)
        for pid in self._brokers:
            os.kill(pid, signal.SIGCONT)
        self._wait(lambda: not self._brokers, _GRACE_S)

    def _end_jobs(self) -> None:
        """Jobs get their grace periods, however long, unless one more signal comes."""
        self._signal = 0
        end_shells(lambda: not self._wait(lambda: bool(self._signal), _POLL_SHELLS_S))
        self._wait(lambda: not self._brokers or bool(self._signal), _LAST_WORDS_S)

    def _wait(self, is_done: Callable[[], bool], timeout_s: float = float("inf")) -> bool:
        deadline = time.monotonic() + timeout_s
        while not is_done() and (left_s := deadline - time.monotonic()) > 0:
            self._poll(min(left_s, 3600.0))
        return is_done()

    def _poll(self, timeout_s: float) -> None:
        for source in select.select(self._sources, [], [], timeout_s)[0]:
            data = b""
            with contextlib.suppress(ConnectionError):
                data = source.recv(2**18)
            if not data:
                self._sources.remove(source)
            if source is self._front:
                self._on_signal(*(data or [signal.SIGHUP, False]))
            elif source is self._lifeline and data:
                news = json.loads(data)
                self._online = IdSet.parse(news["online"]) if "online" in news else self._online
                self._ready |= news.get("ready", False)
                self._error = self._error or news.get("error", "")
            elif source is self._wakeup:
                self._reap()

    def _on_signal(self, number: int, from_terminal: int) -> None:
        if number in PASSED_SIGNALS:
            self._pass_on(number)
        elif not (from_terminal and self._command_pid and number != signal.SIGHUP):
            self._signal = self._signal or number

    def _pass_on(self, number: int) -> None:
        if self._command_pid and self._command_pid not in self._exits:
            tree.signal_all([self._command_pid], number)
        if self._command.is_in_job and self._ready and 0 in self._ranks:
            commands.signal_jobs(self._settings.uri(0), number)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                is_ours = ended[0] in (self._command_pid, self._waiter_pid)
                if self._brokers.pop(ended[0], None) is not None or is_ours:
                    self._exits[ended[0]] = tree.shell_status(ended[1])
