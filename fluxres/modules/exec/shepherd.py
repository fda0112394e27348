"""The process that starts one broker's tasks, adopts their orphans, and kills what they leave.

It outlives a broker that is killed, just long enough to kill the tasks. It imports only the
standard library, to start fast and to fork cheaply. Orders come on stdin, each as a length and
marshalled data. News, with the descriptors of the tasks' pipes, goes back on a socket.
"""

import contextlib
import ctypes
import errno
import marshal
import os
import resource
import select
import signal
import socket
import subprocess
import time
from typing import Any

from fluxres.modules.exec import marks
from fluxres.modules.exec.cgroup import Cgroup
from fluxres.process.errors import cannot_run

_PR_SET_CHILD_SUBREAPER = 36
_SWEEP_AGAIN_S = 0.05
_GIVE_UP_S = 10.0  # On a process that SIGKILL does not end.
_MAX_NOTE_CHARS = 1000


class _Run:
    def __init__(self, mark: int) -> None:
        self.mark, self.stamp = mark, mark  # The stamp is the mark as the kernel holds it.
        self.tasks: dict[int, subprocess.Popen[bytes]] = {}  # The living, by pid.
        self.status, self.note = 0, ""  # The worst wait status so far, as a shell gives it.
        self.cgroup: Cgroup | None = None
        self.ended_at = 0.0


class Shepherd:
    def __init__(self, news: socket.socket) -> None:
        self._news, self._orders = news, b""
        self._running: dict[int, _Run] = {}  # By mark.
        self._run_of: dict[int, _Run] = {}  # By the pid of each living task.
        self._ended: list[_Run] = []  # Their tasks are gone, and their strays may not be.
        self._cpus = os.sched_getaffinity(0)
        self._has_broker = True

    def serve(self) -> None:
        wakeup, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while self._has_broker or self._running or self._ended:
            sources = [0, wakeup] if self._has_broker else [wakeup]
            ready = select.select(sources, [], [], _SWEEP_AGAIN_S if self._ended else None)[0]
            if wakeup in ready:
                os.read(wakeup, 2**16)
            if 0 in ready:
                self._take_orders()
            self._reap()
            if self._ended:
                self._conclude()

    def _take_orders(self) -> None:
        if not (data := os.read(0, 2**20)):
            self._has_broker = False
            for run in list(self._running.values()):
                self._signal(run.mark, signal.SIGKILL)
                self._end(run)
        self._orders += data
        while len(self._orders) >= 4 + (size := int.from_bytes(self._orders[:4])):
            name, arguments = marshal.loads(self._orders[4 : 4 + size])
            self._orders = self._orders[4 + size :]
            (self._start if name == "start" else self._signal)(**arguments)

    def _tell(self, *news: Any, fds: list[int] | None = None) -> None:
        while True:
            try:
                socket.send_fds(self._news, [marshal.dumps(news)], fds or [])
                return
            except OSError as error:  # A user may have only so many descriptors on their way.
                if error.errno != errno.ETOOMANYREFS:
                    return
            time.sleep(_SWEEP_AGAIN_S)

    def _start(self, mark: int, memory_bytes: int, tasks: list[dict[str, Any]], **job: Any) -> None:
        run = self._running[mark] = _Run(mark)
        marks.mark_new_children(mark)
        run.stamp = marks.own_mark()
        if memory_bytes:
            try:
                run.cgroup = Cgroup(mark, memory_bytes)
            except OSError as error:
                self._tell("no cgroup", mark, f"{error.filename}: {error.strerror}")
        for place, task in enumerate(tasks):
            try:
                self._spawn(run, place, task, **job)
            except (OSError, subprocess.SubprocessError) as error:
                run.status, run.note = _why_not_started(error, job["command"][0], job["cwd"])
                self._signal(mark, signal.SIGKILL)
                break
        if not run.tasks:
            self._end(run)

    def _spawn(
        self,
        run: _Run,
        place: int,
        task: dict[str, Any],
        command: list[str],
        cwd: str,
        environment: dict[str, str],
        stdin: bool,
    ) -> None:
        """A child inherits its CPU binding, so this process takes the task's for a moment."""
        with contextlib.ExitStack() as later:
            if task["cpus"]:
                later.callback(os.sched_setaffinity, 0, self._cpus)
                with contextlib.suppress(OSError):  # Those CPUs have gone offline.
                    os.sched_setaffinity(0, task["cpus"])
            child = subprocess.Popen(
                command,
                bufsize=0,
                cwd=cwd or None,
                env=environment | task["environment"],
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                preexec_fn=run.cgroup.join if run.cgroup else None,  # noqa: PLW1509 - No threads.
            )
            run.tasks[child.pid], self._run_of[child.pid] = child, run
            pipes = [later.enter_context(p) for p in (child.stdout, child.stderr, child.stdin) if p]
            self._tell("task", run.mark, place, fds=[pipe.fileno() for pipe in pipes])

    def _signal(self, mark: int, number: int) -> None:
        for pid in self._running[mark].tasks if mark in self._running else ():
            with contextlib.suppress(OSError):
                os.killpg(pid, number)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if run := self._run_of.pop(ended[0], None):
                    code = run.tasks.pop(ended[0]).returncode = os.waitstatus_to_exitcode(ended[1])
                    if not run.note:
                        run.status = max(run.status, code if code >= 0 else 128 - code)
                    if not run.tasks:
                        self._end(run)

    def _end(self, run: _Run) -> None:
        if self._running.pop(run.mark, None):
            run.ended_at = time.monotonic()
            self._ended.append(run)

    def _conclude(self) -> None:
        """A run is done once nothing is left of it: its orphans become this process's children."""
        strays = self._kill_strays()
        waiting, self._ended = self._ended, []
        for run in waiting:
            if (strays or run.tasks) and time.monotonic() - run.ended_at < _GIVE_UP_S:
                self._ended.append(run)
                continue
            ran_out = bool(run.cgroup and run.cgroup.ran_out())
            if run.cgroup:
                run.cgroup.remove()
            self._tell("done", run.mark, run.status, run.note, ran_out)

    def _kill_strays(self) -> bool:
        living, found = {run.stamp for run in self._running.values()}, False
        for pid in set(marks.every_pid()) - self._run_of.keys():
            try:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if marks.mark_of(pid) not in living:
                    os.kill(pid, signal.SIGKILL)
                    found = True
            except OSError:  # Not a child, or one that took another user's id.
                continue
        return found


def _why_not_started(error: Exception, program: str, cwd: str) -> tuple[int, str]:
    if not isinstance(error, OSError):
        return 126, "cannot enter the job's memory cgroup: check its permissions"
    if cwd and error.filename == cwd:
        return 126, f"cannot enter {cwd}: {error.strerror}"[:_MAX_NOTE_CHARS]
    return 127 if error.errno == errno.ENOENT else 126, cannot_run(program, error)


def main(news_fd: int, open_files: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    for number in signal.valid_signals() - {signal.SIGPIPE}:  # Popen restores that one.
        if signal.getsignal(number) == signal.SIG_IGN:  # Tasks would inherit it.
            signal.signal(number, signal.SIG_DFL)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, most_files))
    Shepherd(socket.socket(fileno=news_fd)).serve()
