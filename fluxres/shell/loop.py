"""A small event loop. Importing asyncio would double what each fork of a shell costs."""

import contextlib
import select
import time
from collections.abc import Callable

Callback = Callable[[], object]

_LONGEST_WAIT_S = 3600.0
_ENDED = select.EPOLLHUP | select.EPOLLERR


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, tuple[Callback | None, Callback | None]] = {}
        self._timers: dict[Callback, float] = {}  # A shell has only a few.

    def watch(self, fd: int, read: Callback | None = None, write: Callback | None = None) -> None:
        """Replace a descriptor's callbacks. Call this with neither before closing it.

        A callback may find that there is nothing to do.
        """
        events = (select.EPOLLIN if read else 0) | (select.EPOLLOUT if write else 0)
        if events:
            (self._epoll.modify if fd in self._watched else self._epoll.register)(fd, events)
            self._watched[fd] = read, write
        elif self._watched.pop(fd, None):
            with contextlib.suppress(FileNotFoundError):
                self._epoll.unregister(fd)

    def after(self, delay_s: float, callback: Callback) -> None:
        """Each callback has one timer, so this replaces an earlier call with the same one."""
        self._timers[callback] = time.monotonic() + delay_s

    def cancel(self, *callbacks: Callback) -> None:
        for callback in callbacks:
            self._timers.pop(callback, None)

    def cancel_all(self) -> None:
        self._timers.clear()

    def turn(self) -> None:
        """Wait for descriptors or a timer, and call what is due."""
        timers, wait_s = self._timers, _LONGEST_WAIT_S
        if timers:
            wait_s = max(0.0, min(min(timers.values()) - time.monotonic(), wait_s))
        for fd, events in self._epoll.poll(wait_s, 64):
            for side, event in enumerate((select.EPOLLIN, select.EPOLLOUT)):
                callbacks = self._watched.get(fd)
                if callbacks and events & (event | _ENDED) and (callback := callbacks[side]):
                    callback()
        if timers:
            now = time.monotonic()
            for due in sorted((c for c in timers if timers[c] <= now), key=timers.__getitem__):
                if due in timers and timers[due] <= now:
                    del timers[due]
                    due()
