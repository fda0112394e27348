"""One line on a terminal that says whom a slow start is waiting for."""

import os
import sys

from fluxres.model.errors import brief
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks

_ERASE_LINE = "\r\x1b[K"


def name_missing(nodes: Nodes, missing: IdSet) -> str:
    return f"{name_ranks(missing)} ({brief(nodes.hosts_of(missing).unique())})"


class Progress:
    def __init__(self, nodes: Nodes, size: int) -> None:
        self._nodes, self._size, self._shown = nodes, size, False

    def show(self, online: IdSet, elapsed_s: float) -> None:
        if sys.stderr.isatty():
            missing = name_missing(self._nodes, IdSet.below(self._size) - online)
            text = f"{elapsed_s:.0f}s: {len(online)} of {self._size} joined, waiting for {missing}"
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(_ERASE_LINE + brief(text, columns - 1), end="", file=sys.stderr, flush=True)
            self._shown = True

    def clear(self) -> None:
        if self._shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._shown = False
