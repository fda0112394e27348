"""Since when this rank knows of every run that began on it.

A run that is younger than that, and that the rank does not know, has never begun here, and so may
be started. The knowledge outlasts a restart of the broker if every shell answers the new one.
"""

import contextlib
import os
from pathlib import Path

from fluxres.broker.clock import Clock


class Continuity:
    """With `is_kept`, the time is in a file of the rank's folder, for a later broker."""

    def __init__(self, folder: str, clock: Clock, *, is_kept: bool) -> None:
        self._clock, self._is_kept, self._since = clock, is_kept, clock.monotonic()
        # The monotonic clock begins anew at each boot.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip() if is_kept else ""
        self._file = Path(folder, f"since-{boot}")
        if is_kept:
            try:
                self._since = float(self._file.read_text())
            except (OSError, ValueError):
                self.restart()

    @property
    def age_s(self) -> float:
        return self._clock.monotonic() - self._since

    def restart(self) -> None:
        """A run may have been lost."""
        self._since = self._clock.monotonic()
        if self._is_kept:
            self.end()
            with contextlib.suppress(OSError):  # Without the file, a later broker starts anew.
                os.makedirs(self._file.parent, 0o700, exist_ok=True)
                (draft := self._file.with_name("since.new")).write_text(repr(self._since))
                draft.rename(self._file)

    def end(self) -> None:
        """What this broker knows will not be passed on."""
        with contextlib.suppress(OSError):
            self._file.unlink()
