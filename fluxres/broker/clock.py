"""The time, as an object, so that a test can give a broker and its modules another."""

import time


class Clock:
    def time(self) -> float:
        """Seconds since 1970. This clock can step, and differs between nodes."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds on the clock of asyncio's timers, which never steps."""
        return time.monotonic()


SYSTEM_CLOCK = Clock()
