"""The ring of recent log messages that `fluxres dmesg` shows."""

import contextlib
import logging
import sys
import traceback
from collections import deque
from collections.abc import Callable
from itertools import islice

from fluxres.broker.changed import Changed
from fluxres.model.errors import inert
from fluxres.wire.message import Json

MAX_ENTRIES = 1024
MAX_ENTRY_CHARS = 8192


class LogBuffer(logging.Handler):
    """Warnings and errors go to rank 0's ring too. Errors also go to stderr."""

    def __init__(self, rank: int, forward: Callable[[Json], None]) -> None:
        super().__init__()
        self.changed, self.count = Changed(), 0
        self._rank, self._forward = rank, forward
        self._entries: deque[Json] = deque(maxlen=MAX_ENTRIES)

    def emit(self, record: logging.LogRecord) -> None:
        text = summary = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            text += "\n" + "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        entry = {
            "timestamp": record.created,
            "rank": self._rank,
            "level": record.levelname.lower(),
            "name": record.name,
            "message": text[:MAX_ENTRY_CHARS],
        }
        self.append(entry)
        if record.levelno >= logging.ERROR:
            with contextlib.suppress(OSError):  # Its disk may be full, or its reader gone.
                print(f"fluxres: rank {self._rank}: {inert(summary)}", file=sys.stderr, flush=True)
        if record.levelno >= logging.WARNING and self._rank != 0:
            self._forward(entry)

    def append(self, entry: Json) -> None:
        self._entries.append(entry)
        self.count += 1
        self.changed.notify()

    def clear(self) -> None:
        self._entries.clear()

    def since(self, count: int) -> list[Json]:
        """The entries, of those still kept, that came after the first `count`."""
        return list(islice(self._entries, max(0, len(self._entries) - (self.count - count)), None))
