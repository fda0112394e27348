"""Dates a crash of rank 0, so that the report knows how long the instance was down.

While the resource module runs, it touches an empty file in the statedir every second. A clean stop
removes the file. If the next start finds the file, its time is the last sign of life.
"""

import asyncio
import contextlib
import os

from fluxres.broker.clock import Clock

_PERIOD_S = 1.0


class AliveFile:
    def __init__(self, statedir: str, clock: Clock) -> None:
        self._path, self._clock = os.path.join(statedir, "alive"), clock

    def last_touched(self) -> float:
        """0 if the last run stopped cleanly, or there was none."""
        try:
            return os.path.getmtime(self._path)
        except OSError:
            return 0.0

    async def keep_touching(self) -> None:
        while True:
            await asyncio.to_thread(self._touch)  # The disk may hang.
            await asyncio.sleep(_PERIOD_S)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path)

    def _touch(self) -> None:
        """The time is this machine's, as that of events is, and not a file server's."""
        with contextlib.suppress(OSError):  # The store reports a failing disk.
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
            os.utime(self._path, (now := self._clock.time(), now))
