"""Has shells forked, and connects to those that an earlier broker left.

Each shell inherits a UNIX socket that listens in the rank's folder. The fork server keeps a copy
until nothing of the shell's job is left. So the socket refuses only once all of that is dead.
"""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import msgpack

import fluxres
from fluxres.shell.channel import Channel, Connection
from fluxres.shell.loop import Callback

OnExit = Callable[[bool, str], None]
"""Is told whether all of a shell's processes are dead, and why it could not be forked, or ""."""

_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[2:]; "
    "from fluxres.shell.forkserver import main; main(int(sys.argv[1]))"
)


class Forker(Protocol):
    """The simulation has its own."""

    def fork(self, path: str, on_exit: OnExit) -> Connection:
        """A new shell, whose socket is made at `path`. Raises OSError."""

    def connect(self, path: str) -> Connection | None:
        """None if that shell and its processes are gone."""

    def close(self) -> None:
        """The shells go on."""


class ProcessForker:
    def __init__(self) -> None:
        self._server: _ForkServer | None = None

    def fork(self, path: str, on_exit: OnExit) -> Connection:
        if self._server is None or not self._server.is_alive:
            self._server = _ForkServer()
        with contextlib.ExitStack() as on_error, _shortened(path) as address:
            ours, theirs = map(on_error.enter_context, socket.socketpair())
            listener = on_error.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            on_error.pop_all()
        self._server.fork([theirs, listener], on_exit)
        return Channel(_AsyncioWatcher(), ours.detach())

    def connect(self, path: str) -> Connection | None:
        with socket.socket(socket.AF_UNIX) as link:
            link.setblocking(False)
            try:
                with _shortened(path) as address:
                    link.connect(address)
            except (ConnectionRefusedError, FileNotFoundError):
                return None
            return Channel(_AsyncioWatcher(), link.detach())

    def close(self) -> None:
        if self._server:
            self._server.close()


@contextlib.contextmanager
def _shortened(path: str) -> Iterator[str]:
    """Another name for `path`, since a socket's address may have only 107 bytes."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


class _ForkServer:
    """The broker's end of `fluxres.shell.forkserver`."""

    def __init__(self) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._shells: dict[int, OnExit] = {}
        self._unsent: deque[tuple[int, list[socket.socket]]] = deque()
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        paths = [str(Path(fluxres.__file__).parent.parent), *filter(os.path.isabs, sys.path)]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-ISXutf8", "-c", _BOOTSTRAP, str(theirs.fileno()), *paths],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
        self.is_alive = True
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._read)

    def fork(self, sockets: list[socket.socket], on_exit: OnExit) -> None:
        """Takes over the sockets."""
        self._shells[number := next(self._numbers)] = on_exit
        self._unsent.append((number, sockets))
        if len(self._unsent) == 1:
            self._send()

    def _send(self) -> None:
        while self._unsent:
            number, sockets = self._unsent[0]
            try:
                socket.send_fds(self._socket, [b"%d" % number], [s.fileno() for s in sockets])
            except BlockingIOError:
                self._loop.add_writer(self._socket, self._send)
                return
            except OSError as error:
                self._loop.call_soon(self._on_exit, number, True, error.strerror or "")
            self._drop_first()
        self._loop.remove_writer(self._socket)

    def _drop_first(self) -> None:
        for sent in self._unsent.popleft()[1]:
            sent.close()

    def _read(self) -> None:
        try:
            data = self._socket.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._on_exit(*msgpack.unpackb(data))
        else:
            self.close()

    def _on_exit(self, number: int, all_dead: bool, failure: str) -> None:
        if on_exit := self._shells.pop(number, None):
            on_exit(all_dead, failure)

    def close(self) -> None:
        if self.is_alive:
            self.is_alive = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()
            while self._unsent:
                self._drop_first()
            for number in list(self._shells):  # Nobody is left to clean up if one is killed.
                self._on_exit(number, False, "")
            self._reap()

    def _reap(self) -> None:
        if self._process.poll() is None:
            self._loop.call_later(1.0, self._reap)


class _AsyncioWatcher:
    """Lets a `Channel` run on the broker's loop."""

    def watch(self, fd: int, read: Callback | None = None, write: Callback | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(fd)
        loop.remove_writer(fd)
        if read:
            loop.add_reader(fd, read)
        if write:
            loop.add_writer(fd, write)
