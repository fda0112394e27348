"""Holds back the scheduler's answers while an admin's change is checked and made. No I/O."""

from collections.abc import Callable


class Pause:
    def __init__(self) -> None:
        self._holders = 0
        self._deferred: list[Callable[[], None]] = []

    def begin(self) -> None:
        self._holders += 1

    def end(self) -> None:
        self._holders -= 1
        if not self._holders:
            deferred, self._deferred = self._deferred, []
            for action in deferred:
                action()

    def run(self, action: Callable[[], None]) -> None:
        """Run the action now or, during a pause, in order at its end."""
        if self._holders:
            self._deferred.append(action)
        else:
            action()
