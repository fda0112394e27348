"""The output that this rank keeps of jobs that have ended. The oldest makes room for the newest."""

import asyncio
import contextlib
import os

from fluxres.messages.exec import Key
from fluxres.shell.spool import SEGMENT_BYTES, segment_path, spool_name, spool_sizes

MAX_KEPT_BYTES = 2 * 2**30
MAX_KEPT_RUNS = 100_000


class KeptOutput:
    """The folder is in the state directory, so the output outlasts a restart."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.sizes: dict[Key, int] = {}  # The oldest comes first.
        self._total_bytes = 0

    def path_of(self, key: Key) -> str:
        return f"{self._folder}/{spool_name(key)}"

    async def load(self) -> None:
        """Take up what an earlier exec module kept."""
        if os.path.isdir(self._folder):
            found = await asyncio.to_thread(spool_sizes, self._folder)
            self.sizes = dict(sorted(found.items())) | self.sizes
            self._total_bytes = sum(self.sizes.values())

    def add(self, key: Key, size_bytes: int) -> None:
        self._total_bytes += size_bytes - self.sizes.get(key, 0)
        self.sizes[key] = size_bytes
        while self._total_bytes > MAX_KEPT_BYTES or len(self.sizes) > MAX_KEPT_RUNS:
            self._drop(next(iter(self.sizes)))

    def _drop(self, key: Key) -> None:
        self._total_bytes -= (size_bytes := self.sizes.pop(key))
        for offset in range(0, size_bytes + 1, SEGMENT_BYTES):
            with contextlib.suppress(OSError):
                os.unlink(segment_path(self.path_of(key), offset))
