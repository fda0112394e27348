"""A job's time limit, and the signal that warns of it."""

from collections.abc import Callable

from fluxres.shell.loop import Loop


class TimeLimit:
    def __init__(
        self,
        loop: Loop,
        warning: tuple[int, float] | None,
        send_signal: Callable[[int], None],
        on_expired: Callable[[], None],
    ) -> None:
        self._loop, self._warning = loop, warning
        self._send_signal, self._on_expired = send_signal, on_expired
        self._has_warned = False

    def set(self, left_s: float | None) -> None:
        """None is no limit. A job is warned a second time only if the new limit is far off."""
        self._loop.cancel(self._on_expired, self._warn)
        if left_s is not None:
            self._loop.after(left_s, self._on_expired)
            if self._warning and not (self._has_warned and left_s <= self._warning[1]):
                self._loop.after(left_s - self._warning[1], self._warn)

    def _warn(self) -> None:
        assert self._warning is not None
        self._has_warned = True
        self._send_signal(self._warning[0])
