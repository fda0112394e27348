"""A client's stdin, of which every task gets a copy, at the pace of the slowest."""

import contextlib
import fcntl
import os
import termios
from collections.abc import Callable
from functools import partial

from fluxres.shell.loop import Loop
from fluxres.shell.plan import Piece

_PIPE_BYTES, _WIDE_PIPE_BYTES = 2**16, 2**20
_MOST_WIDE_PIPES = 4  # Linux limits what all the pipes of a user hold.


class Input:
    """Takes one piece at a time. A task that has closed its stdin takes everything."""

    def __init__(self, loop: Loop, on_taken: Callable[[], None]) -> None:
        self._loop, self._on_taken = loop, on_taken
        self._is_terminal: dict[int, bool] = {}  # By descriptor.
        self._tasks: dict[int, int] = {}  # Also by descriptor.
        self._unwritten: dict[int, memoryview] = {}
        self._is_in_a_line = False

    def add(self, fd: int, task: int, *, is_terminal: bool) -> None:
        """Takes over the descriptor."""
        os.set_blocking(fd, False)
        self._is_terminal[fd], self._tasks[fd] = is_terminal, task

    def feed(self, piece: Piece) -> None:
        """Empty data ends the input. A list of tasks ends theirs."""
        data, tasks = (piece, None) if isinstance(piece, bytes) else (b"", set(piece))
        if len(data) > _PIPE_BYTES and len(self._tasks) <= _MOST_WIDE_PIPES:
            for fd in self._is_terminal:  # So that a piece takes one write, and not sixteen.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)
        for fd, is_terminal in list(self._is_terminal.items()):
            if tasks is not None and self._tasks[fd] not in tasks:
                continue
            if data or is_terminal:
                self._unwritten[fd] = memoryview(data or self._end_of_file(fd))
            else:
                self._close(fd)
        self._is_in_a_line = not data.endswith((b"\n", b"\r"))
        if not self._unwritten:
            self._on_taken()
        for fd in list(self._unwritten):
            self._write(fd)

    def _end_of_file(self, terminal: int) -> bytes:
        """Ctrl-D ends a terminal's input only at the start of a line, so it may take two."""
        with contextlib.suppress(termios.error):
            return bytes(termios.tcgetattr(terminal)[6][termios.VEOF]) * (1 + self._is_in_a_line)
        return b""

    def _write(self, fd: int) -> None:
        try:
            while data := self._unwritten[fd]:
                self._unwritten[fd] = data[os.write(fd, data) :]
        except BlockingIOError:
            self._loop.watch(fd, write=partial(self._write, fd))
            return
        except OSError:
            self._close(fd)
        self._loop.watch(fd)
        del self._unwritten[fd]
        if not self._unwritten:
            self._on_taken()

    def _close(self, fd: int) -> None:
        del self._is_terminal[fd]
        self._loop.watch(fd)
        os.close(fd)

    def close(self) -> None:
        """The tasks are gone. Later pieces are taken at once."""
        for fd in list(self._is_terminal):
            self._close(fd)
        if self._unwritten:
            self._unwritten.clear()
            self._on_taken()
