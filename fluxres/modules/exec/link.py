"""The broker's end of its shepherd: starts it, sends it orders, and hands its news to the runs."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fluxres
from fluxres.modules.exec import marks

_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from fluxres.modules.exec.shepherd import main; main(*map(int, sys.argv[2:]))"
)
_EXIT_TIMEOUT_S = 2.0
_SWEEPS = 10

Listener = Callable[[tuple[Any, ...], list[int]], None]


class ShepherdLink:
    """Once `is_open` is false, a new link must be made."""

    @classmethod
    async def open(cls, open_files: int) -> "ShepherdLink":
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            arguments = [Path(fluxres.__file__).parent.parent, theirs.fileno(), open_files]
            process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-I", "-S", "-c", _BOOTSTRAP, *map(str, arguments)],
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return cls(process, ours)

    def __init__(self, process: asyncio.subprocess.Process, news: socket.socket) -> None:
        self.is_open = True
        self._process, self._news = process, news
        self._listeners: dict[int, Listener] = {}  # By mark.
        self._last_mark = process.pid << 32  # So that no other shepherd's marks are the same.
        news.setblocking(False)
        asyncio.get_running_loop().add_reader(news, self._read)

    def start(self, listener: Listener, **arguments: Any) -> int:
        """Returns the run's mark. The listener's last news is "done"."""
        self._last_mark += 1
        self._listeners[self._last_mark] = listener
        self._order("start", mark=self._last_mark, **arguments)
        return self._last_mark

    def signal(self, mark: int, number: int) -> None:
        self._order("signal", mark=mark, number=int(number))

    def _order(self, name: str, **arguments: Any) -> None:
        if self.is_open and self._process.stdin:
            data = marshal.dumps((name, arguments))
            self._process.stdin.write(len(data).to_bytes(4) + data)

    def _read(self) -> None:
        while self.is_open:
            try:
                data, fds, _, _ = socket.recv_fds(self._news, 2**16, 3)
            except BlockingIOError:
                return
            if not data:
                self._on_death()
                return
            news = marshal.loads(data)
            listener = (
                self._listeners.pop(news[1]) if news[0] == "done" else self._listeners[news[1]]
            )
            listener(news, fds)

    def _on_death(self) -> None:
        """If the shepherd was killed, its tasks are still there, and only their marks tell."""
        self.is_open = False
        asyncio.get_running_loop().remove_reader(self._news)
        self._news.close()
        for _ in range(_SWEEPS if self._listeners else 0):
            for pid in marks.every_pid():
                if marks.mark_of(pid) in self._listeners:
                    with contextlib.suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
        for mark, listener in self._listeners.items():
            listener(("done", mark, 128 + signal.SIGKILL, "the tasks' shepherd died", False), [])

    async def close(self) -> None:
        """The shepherd kills every task, and exits."""
        if self._process.stdin:
            self._process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_TIMEOUT_S)
