"""Connects a job to this command's streams and signals, as `run` and `job attach` do."""

import contextlib
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from fluxres.cli.arguments import Parser, one_of
from fluxres.cli.output import tell
from fluxres.client import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.follow import Chunk, Input, follow
from fluxres.model.templates import is_per_task
from fluxres.wire.jobio import MAX_INPUT_BYTES, STDERR, STDOUT
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.model.idset import IdSet

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_PIPE_BYTES = 2**16
_PIECE_BYTES = (
    MAX_INPUT_BYTES // 2
)  # Larger ones cost the broker more in page faults than they save.


class Output:
    """Writes a job's output to descriptors of this command."""

    def __init__(self, fds: Mapping[int, int] | None = None, *, label: bool = False) -> None:
        self._fds, self._label = fds or {STDOUT: 1, STDERR: 2}, label
        self._in_a_line = set[tuple[int, int]]()  # The streams and tasks that have begun a line.
        self._to_skip = {STDOUT: 0, STDERR: 0}

    def skip(self, out: int, error: int) -> None:
        """Leave out so many lines of each stream."""
        self._to_skip = {STDOUT: out, STDERR: error}

    def write(self, chunk: Chunk) -> None:
        fd, data = self._fds[chunk.stream], chunk.data
        if left := self._to_skip[chunk.stream]:
            *skipped, rest = data.split(b"\n", left)
            self._to_skip[chunk.stream] -= len(skipped)
            data = rest if len(skipped) == left else b""
        if self._label and chunk.task is not None and data:
            data = self._labeled((chunk.stream, chunk.task), data)
        while data:
            try:
                data = data[os.write(fd, data) :]
            except BlockingIOError:  # Whoever shares the descriptor made it non-blocking.
                import select

                select.select([], [fd], [])

    def _labeled(self, source: tuple[int, int], data: bytes) -> bytes:
        label = b"%d: " % source[1]
        first = b"" if source in self._in_a_line else label
        (self._in_a_line.discard if data.endswith(b"\n") else self._in_a_line.add)(source)
        return first + data[:-1].replace(b"\n", b"\n" + label) + data[-1:]


class Console:
    def __init__(self, client: JobClient, job_id: int) -> None:
        self._client, self._id = client, job_id
        self._signals: list[int] = []  # Those that were passed on.
        self._input: Input | None = None
        self._has_terminal = False

    def pass_signals_on(self) -> None:
        """A thread does this, since a handler would miss a signal just before a blocking read."""
        numbers = {signal.Signals[name] for name in _PASSED_ON}
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # nohup.
            numbers.remove(signal.SIGHUP)
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in numbers:
            signal.signal(number, lambda *_: None)

        def pass_on() -> None:
            while True:
                if (number := os.read(reader, 1)[0]) in numbers:
                    self._pass_signal_on(number)

        threading.Thread(target=pass_on, daemon=True).start()

    def _pass_signal_on(self, number: int) -> None:
        self._signals.append(number)
        if number == signal.SIGINT and self._signals.count(number) > 1:
            self.cancel()
        else:
            self._ask("job-manager.kill", id=self._id, signum=number, or_cancel=True)

    def pass_input_on(self, receivers: "IdSet | None" = None, *, terminal: bool = False) -> None:
        """With `terminal`, task 0 has one, which gets each key as it is pressed."""
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, the input just ends.
        self._input = Input(self._client, _Stdin().read, receivers=receivers)
        self._has_terminal = terminal and os.isatty(0)

    def cancel(self) -> None:
        self._ask("job-manager.cancel", ids=[self._id])

    def _ask(self, topic: str, *, rank: int | None = None, **request: object) -> None:
        """On a connection of its own, since the main one may be in the middle of a read."""
        with contextlib.suppress(OSError), Client(self._client.uri) as client:
            client.rpc(topic, request, rank=rank, timeout_s=5)

    def show(self, output: Output, *, files: bool) -> int:
        """Follow the job to its end, and return the status to exit with."""
        items = follow(
            self._client,
            self._id,
            files=files,
            feeder=self._input,
            on_failure=lambda failure: tell(f"job {self._id}: {describe_failure(failure)}"),
            on_slow=reason_teller(self._client, self._id),
        )
        with contextlib.ExitStack() as restoring:
            for item in items:
                if isinstance(item, Chunk):
                    output.write(item)
                elif tasks := item.get("tasks"):
                    if self._has_terminal:
                        self._hand_over_terminal(tasks, restoring)
                    for path in {tasks["output"], tasks["error"]}:
                        if files and is_per_task(path, is_path=True):
                            tell(f"each task or node writes a file of its own: see {path}")
                elif "requeued" in item:
                    restoring.close()
                    tell(f"job {self._id} waits to run again: {item['requeued']}")
                elif "finish" in item:
                    row = item["finish"]
        status = report(row)
        return 128 + self._signals[0] if self._signals and row["t_start"] is None else status

    def _hand_over_terminal(self, tasks: Json, restoring: contextlib.ExitStack) -> None:
        import termios
        import tty

        def resize(*_: object) -> None:
            rows, columns = terminal_size()
            self._ask(
                "exec.resize", rank=tasks["rank"], key=tasks["key"], rows=rows, columns=columns
            )

        def restore() -> None:
            with contextlib.suppress(termios.error):  # The terminal has hung up.
                termios.tcsetattr(0, termios.TCSADRAIN, settings)

        settings = termios.tcgetattr(0)
        restoring.callback(restore)
        tty.setraw(0, termios.TCSANOW)  # What was typed ahead stays.
        signal.signal(signal.SIGWINCH, resize)
        resize()


def add_wait_event(parser: Parser, names: str) -> None:
    help = "finish or clean; either way, this returns once the job is clean"
    parser.add(f"{names} NAME", help, type=one_of(["finish", "clean"]))


def is_interactive(shell_options: Json) -> bool:
    return isinstance(pty := shell_options.get("pty"), dict) and bool(pty.get("interactive"))


def terminal_size() -> tuple[int, int]:
    """Rows and columns."""
    columns, rows = os.get_terminal_size(0) if os.isatty(0) else (0, 0)
    return rows or 24, columns or 80


def has_input() -> bool:
    with contextlib.suppress(OSError):
        source = os.fstat(0)
        return not (stat.S_ISCHR(source.st_mode) and source.st_rdev == os.stat(os.devnull).st_rdev)
    return False


class _Stdin:
    """If stdin is a file, each attempt of the job reads it from the same place."""

    def __init__(self) -> None:
        is_file = stat.S_ISREG(os.fstat(0).st_mode)
        self._start = os.lseek(0, 0, os.SEEK_CUR) if is_file else None

    def read(self, offset: int) -> bytes:
        import fcntl
        import select

        while True:
            try:
                if self._start is not None and not offset:
                    os.lseek(0, self._start, os.SEEK_SET)
                data = os.read(0, _PIECE_BYTES)
                if len(data) == _PIPE_BYTES:  # A full pipe. A wider one gives larger pieces.
                    with contextlib.suppress(OSError):
                        fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, _PIECE_BYTES)
                return data
            except BlockingIOError:
                select.select([0], [], [])
            except OSError:
                return b""


def reason_teller(client: JobClient, job_id: int) -> Callable[[], bool]:
    """A function that says what the job waits for, and returns whether to call it again.

    A terminal is told once in any case. A script is told only of a scheduler that was given up.
    """
    is_due = sys.stderr.isatty()

    def tell_reason() -> bool:
        nonlocal is_due
        with contextlib.suppress(OSError), client.another() as own:
            scheduler = own.rpc("job-manager.sched-status")
            if scheduler["state"] == "failed":
                tell(f"job {job_id} waits: {scheduler['failure']}")
                return False
            if is_due and (reason := next(own.rows(ids=[job_id]))["reason"]):
                tell(f"job {job_id}: {reason}")
        is_due = False
        return True

    return tell_reason


def describe_failure(failure: Json) -> str:
    status = failure["wait_status"]
    how = f"exited with {os.WEXITSTATUS(status)}"
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        how = f"was killed by signal {number} ({signal.strsignal(number)})"
    return f"task {failure['task']} on {failure['host']} {how}"


def report(row: Json) -> int:
    """Say why a job ended, unless its tasks' exit status says it all. Returns that status."""
    if row["reason"] and not row["reason"].startswith("exit status"):
        tell(f"job {row['id']} {row['state']}: {row['reason']}")
    return int(row["status"])
