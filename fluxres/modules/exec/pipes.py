"""A task's stdout, stderr and stdin, on the event loop."""

import asyncio
import contextlib
import os

from fluxres.broker.spool import Spool

_CHUNK_BYTES = 2**16
_MAX_LEFT_BYTES = 2**20  # The most that a pipe holds.

Chunk = tuple[int, bytes]  # 1 for stdout or 2 for stderr, and the bytes.


class Output:
    """Reads one pipe into the spool. With `label` not None, only whole lines, each labelled."""

    def __init__(self, fd: int, stream: int, label: bytes | None, spool: Spool[Chunk]) -> None:
        self._fd, self._stream, self._label, self._spool = fd, stream, label, spool
        self._partial = b""
        self._loop = asyncio.get_running_loop()
        self._resuming: asyncio.Task[None] | None = None
        os.set_blocking(fd, False)
        os.set_inheritable(fd, False)
        self._loop.add_reader(fd, self._on_readable)

    def _on_readable(self) -> None:
        if self._spool.is_full:  # The task blocks on its pipe until the reader catches up.
            self._loop.remove_reader(self._fd)
            self._resuming = asyncio.create_task(self._resume())
        elif not self._read():
            self.finish()

    async def _resume(self) -> None:
        while self._spool.is_full:
            await self._spool.changed.wait()
        self._loop.add_reader(self._fd, self._on_readable)

    def _read(self) -> int:
        try:
            data = os.read(self._fd, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        if self._label is None:
            self._put(data)
        else:
            lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
            self._put(lines + newline)
            if len(self._partial) >= _CHUNK_BYTES:
                self._put_partial()
        return len(data)

    def _put_partial(self) -> None:
        partial, self._partial = self._partial, b""
        self._put(partial + b"\n" if partial and self._label else partial)

    def _put(self, data: bytes) -> None:
        if data and self._label:
            data = self._label + data[:-1].replace(b"\n", b"\n" + self._label) + b"\n"
        if data:
            self._spool.put((self._stream, data), len(data))

    def finish(self) -> None:
        """Take what is left in the pipe, full spool or not, and close it."""
        if self._fd < 0:
            return
        if self._resuming:
            self._resuming.cancel()
        left = _MAX_LEFT_BYTES
        while left > 0 and (size := self._read()):
            left -= size
        self._put_partial()
        self._loop.remove_reader(self._fd)
        os.close(self._fd)
        self._fd = -1


class Input:
    """Writes to one pipe. A task that has closed it, or has ended, takes everything."""

    def __init__(self, fd: int) -> None:
        self._fd, self._loop = fd, asyncio.get_running_loop()
        self._writable = asyncio.Event()
        os.set_blocking(fd, False)
        os.set_inheritable(fd, False)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            while data and self._fd >= 0:
                try:
                    data = data[os.write(self._fd, data) :]
                except BlockingIOError:
                    self._writable.clear()
                    self._loop.add_writer(self._fd, self._on_writable)
                    await self._writable.wait()

    def _on_writable(self) -> None:
        self._loop.remove_writer(self._fd)
        self._writable.set()

    def finish(self) -> None:
        if self._fd >= 0:
            self._on_writable()
            os.close(self._fd)
            self._fd = -1
