"""Output on its way to a client. The shell writes it to disk, and the broker reads it from there.

The spool is one sequence of `wire.jobio` records, cut into files of equal size, so that the broker
can delete what the client has had. A kept spool has no such client: it stays whole, up to a limit.
"""

import contextlib
import os
import re
from collections.abc import Callable

from fluxres.wire.jobio import OUTPUT_HEADER, STDERR, STDOUT, pack_output

SEGMENT_BYTES = 4 * 2**20
WINDOW_BYTES = 2**20  # How far the tasks may run ahead of a client that is reading.

_RELAYED_BYTES = 2**18
_SEGMENT_NAME = re.compile(r"([0-9]+)-([0-9.]+)\.output\.([0-9]+)")
_STREAM_NAMES = {STDOUT: "stdout", STDERR: "stderr"}


def spool_name(key: tuple[int, float]) -> str:
    return f"{key[0]}-{key[1]!r}.output"


def spool_sizes(folder: str) -> dict[tuple[int, float], int]:
    """The spools in a folder, by the keys of their runs."""
    sizes: dict[tuple[int, float], int] = {}
    for file in os.listdir(folder):
        if name := _SEGMENT_NAME.fullmatch(file):
            key = int(name[1]), float(name[2])
            with contextlib.suppress(FileNotFoundError):
                size = int(name[3]) * SEGMENT_BYTES + os.path.getsize(f"{folder}/{file}")
                sizes[key] = max(sizes.get(key, 0), size)
    return sizes


def segment_path(spool_path: str, offset: int) -> str:
    return f"{spool_path}.{offset // SEGMENT_BYTES}"


class Spool:
    def __init__(
        self, path: str, tell_broker: Callable[..., None], on_error: Callable[[str, OSError], None]
    ) -> None:
        self.allowed_bytes = WINDOW_BYTES
        self._path, self._tell_broker, self._on_error = path, tell_broker, on_error
        self._fd, self._size, self._has_failed = -1, 0, False

    @property
    def is_full(self) -> bool:
        return self._size >= self.allowed_bytes and not self._has_failed

    def write(self, stream: int, task: int, data: bytes) -> None:
        if self._has_failed:
            return
        try:
            self._append(memoryview(pack_output(stream, task, data)))
        except OSError as error:
            self._has_failed = True
            self._on_error(segment_path(self._path, self._size), error)
        else:
            self._tell_broker("spooled", self._size)

    def _append(self, record: memoryview) -> None:
        while record:
            self.open()
            written = os.write(self._fd, record[: SEGMENT_BYTES - self._size % SEGMENT_BYTES])
            record, self._size = record[written:], self._size + written
            if self._size % SEGMENT_BYTES == 0:
                self.close()

    def open(self) -> None:
        if self._fd < 0:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self._fd = os.open(segment_path(self._path, self._size), flags, 0o600)

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1


class KeptSpool:
    """Never makes the tasks wait. It drops what a stream has beyond the limit, and says so."""

    is_full = False

    def __init__(self, spool: Spool, limit_bytes: int) -> None:
        self._spool, self._limit_bytes = spool, limit_bytes
        self._written = dict.fromkeys(_STREAM_NAMES, 0)
        spool.open()  # An empty file tells a job that wrote nothing from one whose output is gone.

    def write(self, stream: int, task: int, data: bytes) -> None:
        room = self._limit_bytes - self._written[stream]
        self._written[stream] += len(data)
        if room > 0:
            self._spool.write(stream, task, data[:room])
        if 0 <= room < len(data):
            limit = f"it is over output.limit, {self._limit_bytes} bytes"
            self._tell(f"{_STREAM_NAMES[stream]} will be truncated: {limit}. Use --output")

    def _tell(self, text: str) -> None:
        self._spool.write(STDERR, 0, f"fluxres: {text}\n".encode())

    def close(self) -> None:
        for stream, written in self._written.items():
            if written > self._limit_bytes:
                self._tell(
                    f"{_STREAM_NAMES[stream]}: {written - self._limit_bytes} bytes truncated"
                )
        self._spool.close()


class RelayedSpool:
    """In a guest's shell, which may not write to the broker's folder: `guest` writes the spool."""

    def __init__(self, tell_broker: Callable[..., None]) -> None:
        self.allowed_bytes, self._size, self._tell_broker = WINDOW_BYTES, 0, tell_broker

    @property
    def is_full(self) -> bool:
        return self._size >= self.allowed_bytes

    def write(self, stream: int, task: int, data: bytes) -> None:
        for start in range(0, len(data), _RELAYED_BYTES):
            self._size += OUTPUT_HEADER.size + len(piece := data[start : start + _RELAYED_BYTES])
            self._tell_broker("output", stream, task, piece)

    def close(self) -> None:
        pass
