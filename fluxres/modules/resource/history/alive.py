"""Dates a crash of rank 0, so that the report knows how long the instance was down.

While the resource module runs, it touches an empty file in the statedir every second. A clean stop
removes the file. If the next start finds the file, its time is the last sign of life.
"""

import asyncio
import contextlib
import os
import time

FILE_NAME = "alive"

_PERIOD_S = 1.0


def last_sign(statedir: str) -> float | None:
    """None if the last run stopped cleanly, or there was none."""
    try:
        return os.path.getmtime(os.path.join(statedir, FILE_NAME))
    except OSError:
        return None


async def keep_signing(statedir: str) -> None:
    while True:
        await asyncio.to_thread(_touch, os.path.join(statedir, FILE_NAME))  # The disk may hang.
        await asyncio.sleep(_PERIOD_S)


def sign_off(statedir: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(os.path.join(statedir, FILE_NAME))


def _touch(path: str) -> None:
    """The time is this machine's, as that of events is, and not a file server's."""
    with contextlib.suppress(OSError):  # The store reports a failing disk.
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(path, (now := time.time(), now))
