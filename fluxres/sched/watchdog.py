"""Ends the scheduler's process if its plugin hangs, and prints where the plugin was.

The timer is faulthandler's. It runs in a thread that needs no interpreter lock, so it also fires
while the plugin is stuck inside a library's C code.
"""

import asyncio
import contextlib
import faulthandler
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from types import FrameType

from fluxres.sched import driver

_MAX_TIMEOUT_S = 365 * 86400.0
_BEAT_S = 0.5


def arm() -> None:
    """Start the time anew, if the instance has given one in the environment."""
    timeout_s = float(os.environ.get("FLUXRES_SCHED_TIMEOUT_S", math.inf))
    if timeout_s < _MAX_TIMEOUT_S and sys.__stderr__:
        faulthandler.dump_traceback_later(timeout_s, exit=True, file=sys.__stderr__)


def disarm() -> None:
    faulthandler.cancel_dump_traceback_later()


def keep_watch() -> None:
    """Arm it again and again, for as long as the event loop gets to run."""
    arm()
    asyncio.get_running_loop().call_later(_BEAT_S, keep_watch)


@contextlib.contextmanager
def interrupting_hangs(timeout_s: float) -> Iterator[None]:
    """For a replay: raise TimeoutError in a hook that has not returned after this long."""
    call, since = None, 0.0

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal call, since
        while frame and frame.f_globals is not vars(driver):
            frame = frame.f_back
        if frame is None or frame is not call:
            call, since = frame, time.monotonic()
        elif time.monotonic() - since >= timeout_s:
            raise TimeoutError(f"it hung for {timeout_s:g} s")

    before = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _BEAT_S, _BEAT_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
