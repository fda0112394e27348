"""Output on its way to a client. The shell writes it to disk, and the broker reads it from there.

The spool is one sequence of `wire.jobio` records, cut into files of equal size, so that the broker
can delete what the client has had.
"""

import os
from collections.abc import Callable

from fluxres.wire.jobio import pack_output

SEGMENT_BYTES = 4 * 2**20
WINDOW_BYTES = 2**20  # How far the tasks may run ahead of a client that is reading.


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
            if self._fd < 0:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                self._fd = os.open(segment_path(self._path, self._size), flags, 0o600)
            written = os.write(self._fd, record[: SEGMENT_BYTES - self._size % SEGMENT_BYTES])
            record, self._size = record[written:], self._size + written
            if self._size % SEGMENT_BYTES == 0:
                self.close()

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
