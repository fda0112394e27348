"""The tasks' stdout and stderr, from their pipes to a file, the client or the job's first shell."""

import os
from collections.abc import Callable

from fluxres.shell.files import DefaultFile, OutputFile, Sink
from fluxres.shell.loop import Loop
from fluxres.shell.plan import Plan, StreamPlan, TaskPlan
from fluxres.shell.spool import WINDOW_BYTES, KeptSpool, RelayedSpool, Spool
from fluxres.wire.jobio import STDERR, STDOUT

_CHUNK_BYTES = 2**16  # Also the longest line that is kept whole.
_PIPE_MAX_BYTES = 2**20


class _Pipe:
    """Reads one stream of one task."""

    def __init__(self, fd: int, stream: int, task: int, plan: StreamPlan, sink: Sink) -> None:
        self.fd, self.sink, self._stream, self._task = fd, sink, stream, task
        self._label = b"%d: " % task if plan.label else b""
        self._whole_lines, self._partial = plan.whole_lines, b""
        os.set_blocking(fd, False)

    def read(self) -> int | None:
        """Returns how many bytes came: 0 at the end, and None if there are none now."""
        try:
            data = os.read(self.fd, _CHUNK_BYTES)
        except BlockingIOError:
            return None
        except OSError:  # A terminal ends with EIO.
            return 0
        if self._whole_lines:
            lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
            self._write(lines + newline)
            if len(self._partial) >= _CHUNK_BYTES:
                self._write_partial()
        else:
            self._write(data)
        return len(data)

    def _write_partial(self) -> None:
        partial, self._partial = self._partial, b""
        self._write(partial + b"\n" if partial and self._label else partial)

    def _write(self, data: bytes) -> None:
        if data and self._label:
            data = self._label + data[:-1].replace(b"\n", b"\n" + self._label) + b"\n"
        if data:
            self.sink.write(self._stream, self._task, data)

    def close(self) -> None:
        self._write_partial()
        os.close(self.fd)


class Output:
    """`on_progress` is called when a sink that was behind has taken more."""

    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        tell_broker: Callable[..., None],
        on_progress: Callable[[], None],
        on_error: Callable[[str, OSError], None],
    ) -> None:
        self.shared: dict[int, Sink] = {}  # By stream: where the output of every task goes.
        self._loop, self._plan, self._tell_broker = loop, plan, tell_broker
        self._on_progress, self._on_error = on_progress, on_error
        self._files: dict[str, OutputFile] = {}
        self._default: DefaultFile | None = None
        self._spool: Spool | RelayedSpool | None = None
        self._kept: KeptSpool | None = None
        self._pipes: set[_Pipe] = set()
        self._paused: set[_Pipe] = set()

    @property
    def default_path(self) -> str:
        return self._default.path if self._default else ""

    @property
    def unwritten_to(self) -> str:
        """The path of a FIFO that has yet to take some output, or ""."""
        return next((path for path, file in self._files.items() if file.unwritten), "")

    def open(self, leader: Sink | None) -> None:
        """A follower passes its `leader`. Raises OSError, naming the file."""
        for stream in (STDERR, STDOUT):  # Stderr is first, to take the news if stdout fails.
            plan = self._plan.streams[stream - 1]
            flags = 0 if plan.append else os.O_TRUNC
            if plan.target == "task":
                for task in self._plan.tasks:
                    self._open_file(task.paths[stream], flags)
            elif leader:
                self.shared[stream] = leader
            elif plan.target == "file":
                self.shared[stream] = self._open_file(plan.path, flags)
            elif plan.target == "default":
                self.shared[stream] = self._default = self._default or self._make_default()
            elif not self._plan.spool_path:
                self.shared[stream] = self._spool = self._spool or RelayedSpool(self._tell_broker)
            elif self._plan.keep_bytes:
                self.shared[stream] = self._kept = self._kept or self._make_kept()
            else:
                path = self._plan.spool_path
                self._spool = self._spool or Spool(path, self._tell_broker, self._on_error)
                self.shared[stream] = self._spool

    def _open_file(self, path: str, flags: int) -> OutputFile:
        if path not in self._files:
            file = OutputFile(self._loop, path, self._on_progress, self._on_error)
            file.open(flags)
            self._files[path] = file
        return self._files[path]

    def _make_kept(self) -> KeptSpool:
        os.makedirs(os.path.dirname(path := self._plan.spool_path), 0o700, exist_ok=True)
        return KeptSpool(Spool(path, self._tell_broker, self._on_error), self._plan.keep_bytes)

    def _make_default(self) -> DefaultFile:
        def on_moved(path: str) -> None:
            self._tell_broker("moved", path)

        default = DefaultFile(self._plan.default_path, self._open_file, on_moved, self._on_error)
        if self._plan.default_is_ours:
            default.keep(self._plan.default_path)
        return default

    def _sink_of(self, task: TaskPlan, stream: int) -> Sink | None:
        return self.shared.get(stream) or self._files.get(task.paths[stream])

    def add_pipe(self, fd: int, task: TaskPlan, stream: int) -> None:
        """Takes over the descriptor."""
        sink = self._sink_of(task, stream)
        assert sink is not None
        pipe = _Pipe(fd, stream, task.number, self._plan.streams[stream - 1], sink)
        self._pipes.add(pipe)
        self._watch(pipe)

    def explain(self, note: str) -> None:
        """Put the reason why the job could not start where its stderr would have gone."""
        if self._plan.streams[STDERR - 1].target != "client":  # The client prints it by itself.
            task, line = self._plan.tasks[0], f"fluxres: job {self._plan.job_id}: {note}\n"
            if sink := self._sink_of(task, STDERR):
                sink.write(STDERR, task.number, os.fsencode(line))

    def _watch(self, pipe: _Pipe) -> None:
        self._loop.watch(pipe.fd, lambda: self._on_readable(pipe))

    def _on_readable(self, pipe: _Pipe) -> None:
        if pipe.sink.is_full:  # The task blocks on its pipe until the sink has caught up.
            self._loop.watch(pipe.fd)
            self._paused.add(pipe)
        elif pipe.read() == 0:
            self._close_pipe(pipe)

    def _close_pipe(self, pipe: _Pipe) -> None:
        self._pipes.discard(pipe)
        self._loop.watch(pipe.fd)
        pipe.close()

    def resume(self) -> None:
        while self._paused:
            self._watch(self._paused.pop())

    def allow(self, size_bytes: int) -> None:
        if self._spool:
            self._spool.allowed_bytes = size_bytes
            self._on_progress()

    def make_room_for_last_words(self) -> None:
        """A task that is ending must not spend its grace period waiting for a stalled client."""
        if self._spool:
            self.allow(self._spool.allowed_bytes + WINDOW_BYTES)

    def drain(self) -> None:
        """The job's processes are gone: take what the pipes hold, whether or not there is room."""
        self._paused.clear()
        for pipe in list(self._pipes):
            left = _PIPE_MAX_BYTES  # A process outside the job may have the pipe, and write on.
            while left > 0 and (size := pipe.read()):
                left -= size
            self._close_pipe(pipe)

    def close(self) -> None:
        for file in list(self._files.values()):
            file.close()
        if spool := self._spool or self._kept:
            spool.close()
