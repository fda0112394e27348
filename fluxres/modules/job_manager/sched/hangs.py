"""Finds the line at which a plugin hung, in the stack dump with which its process ends."""

import os
import sysconfig

import fluxres
from fluxres._regex import lazy_regex

_DUMP_BEGINS = lazy_regex(r"Timeout \([0-9:.]+\)!$")
_FRAME = lazy_regex(r'  File "(.*)", line ([0-9]+) in ')
_LIBRARIES = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(fluxres.__file__) + os.sep,
    "<",
)
_MAX_FRAMES = 100


class HangReport:
    def __init__(self) -> None:
        self.has_hung = False
        self._frames: list[tuple[str, str]] = []  # Of the latest thread, the innermost first.

    def read(self, line: str) -> None:
        """Take a line of the process's output. The main thread is the last that is dumped."""
        if _DUMP_BEGINS.search(line):
            self.has_hung = True
        elif self.has_hung and line.startswith("Thread "):
            self._frames = []
        elif self.has_hung and len(self._frames) < _MAX_FRAMES and (frame := _FRAME.match(line)):
            self._frames.append((frame[1], frame[2]))

    def describe(self, timeout_s: float) -> str:
        """It names the innermost line that is in no library, or else the innermost of all."""
        frames = [f for f in self._frames if not f[0].startswith(_LIBRARIES)] or self._frames
        place = " at {}:{}".format(*frames[0]) if frames else ""
        return f"it hung for {timeout_s:g} s{place}"
