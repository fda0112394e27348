"""The files that a job's output goes to."""

import errno
import itertools
import os
import stat
from collections.abc import Callable, Iterator
from typing import Protocol

from fluxres.shell.loop import Loop

_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
_BUFFER_BYTES = 2**16
_AWAIT_READER_S = 0.1


class Sink(Protocol):
    """Where output goes. It takes whatever it is given, and the tasks wait while it is full."""

    @property
    def is_full(self) -> bool: ...

    def write(self, stream: int, task: int, data: bytes) -> None: ...


class OutputFile:
    """Jobs may share a file, so all append. A FIFO takes its time, and may have no reader yet."""

    def __init__(
        self,
        loop: Loop,
        path: str,
        on_progress: Callable[[], None],
        on_error: Callable[[str, OSError], None],
    ) -> None:
        self.path = path
        self.unwritten = bytearray()
        self._loop, self._on_progress, self._on_error = loop, on_progress, on_error
        self._fd, self._is_closed = -1, False

    @property
    def is_full(self) -> bool:
        return len(self.unwritten) >= _BUFFER_BYTES

    def open(self, flags: int = 0) -> None:
        """Raises OSError."""
        try:
            self._fd = os.open(self.path, _FLAGS | flags, 0o666)
        except OSError as error:
            if error.errno != errno.ENXIO or not stat.S_ISFIFO(os.stat(self.path).st_mode):
                raise
            self._loop.after(_AWAIT_READER_S, self._resume)

    def write(self, stream: int, task: int, data: bytes) -> None:
        if not self._is_closed:
            was_waiting = bool(self.unwritten)
            self.unwritten += data
            if not was_waiting:
                self._flush()

    def _flush(self) -> None:
        try:
            if self._fd < 0:
                self.open()
            while self.unwritten and self._fd >= 0:
                del self.unwritten[: os.write(self._fd, self.unwritten)]
            self._loop.watch(self._fd)
        except BlockingIOError:
            self._loop.watch(self._fd, write=self._resume)
        except OSError as error:
            self.close()
            self._on_error(self.path, error)

    def _resume(self) -> None:
        before = len(self.unwritten)
        self._flush()
        if len(self.unwritten) < before:
            self._on_progress()

    def close(self) -> None:
        """Drops what is unwritten."""
        fd, self._fd, self._is_closed = self._fd, -1, True
        self.unwritten.clear()
        self._loop.cancel(self._resume)
        if fd >= 0:
            self._loop.watch(fd)
            try:
                os.close(fd)
            except OSError as error:  # NFS reports a full disk here.
                self._on_error(self.path, error)


class DefaultFile:
    """Made at the first byte, under a name that no file has: out, then 1.out, 2.out and so on."""

    def __init__(
        self,
        first_choice: str,
        open_file: Callable[[str, int], OutputFile],
        on_moved: Callable[[str], None],
        on_error: Callable[[str, OSError], None],
    ) -> None:
        self._free_paths = (path for path in _names(first_choice) if not os.path.lexists(path))
        self.path = next(self._free_paths)
        self._open_file, self._on_moved, self._on_error = open_file, on_moved, on_error
        self._file: OutputFile | None = None
        self._flags = os.O_EXCL

    is_full = False  # It is a plain file.

    def keep(self, path: str) -> None:
        """Append to the file of an earlier attempt."""
        self.path, self._flags = path, 0

    def write(self, stream: int, task: int, data: bytes) -> None:
        while self._file is None:
            try:
                self._file = self._open_file(self.path, self._flags)
            except FileExistsError:
                self.path = next(self._free_paths)
                self._on_moved(self.path)
            except OSError as error:
                self._on_error(self.path, error)
                return
        self._file.write(stream, task, data)


def _names(path: str) -> Iterator[str]:
    yield path
    stem, extension = os.path.splitext(path)
    for number in itertools.count(1):
        yield f"{stem}.{number}{extension}"
