"""One broker's shells: it has them forked, lends each to one run at a time, and hears of deaths."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgpack

import fluxres
from fluxres.shell.channel import Channel
from fluxres.shell.loop import Callback
from fluxres.shell.plan import Message, Plan

Listener = Callable[[Message], None]
"""Gets a shell's messages, up to "done" or else ("lost", note, whether all processes are dead)."""

_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[3:]; "
    "from fluxres.shell.forkserver import main; main(*map(int, sys.argv[1:3]))"
)
_IDLE_S = 30.0  # After this, a shell that has had no job exits, unless it is the last.
_POLL_S = 0.05


class Shell(Protocol):
    def send(self, *message: object) -> None:
        """`fluxres.shell.plan` lists the messages."""


class Shells(Protocol):
    """The simulation has its own."""

    def prepare(self) -> None: ...

    def start(self, plan: Plan, listener: Listener) -> Shell:
        """Raises OSError. `listener` is not called before this has returned."""

    async def await_predecessors(self) -> None:
        """Returns once the shells of this rank's earlier exec modules have exited."""

    def close(self) -> None: ...


class ShellPool:
    """`folder` is this rank's own. It is made before the first shell starts."""

    def __init__(self, folder: str) -> None:
        self._folder, self._loop = folder, asyncio.get_running_loop()
        self._predecessors = list(Path(folder).glob("*.lock"))
        self._server: _ForkServer | None = None
        self._idle: deque[tuple[_ShellLink, float]] = deque()  # With the time, oldest first.
        self._retiring: asyncio.TimerHandle | None = None

    def prepare(self) -> None:
        if not self._idle:
            self._put_back(self._fork())

    def start(self, plan: Plan, listener: Listener) -> Shell:
        while self._idle and not self._idle[-1][0].is_usable:
            self._idle.pop()[0].close()
        shell = self._idle.pop()[0] if self._idle else self._fork()
        shell.listener = listener
        shell.send("start", plan)
        return shell

    def _fork(self) -> "_ShellLink":
        if self._server is None or not self._server.is_alive:
            self._server = _ForkServer(self._folder)
        return _ShellLink(self._server, self._put_back)

    def _put_back(self, shell: "_ShellLink") -> None:
        self._idle.append((shell, self._loop.time()))
        if self._retiring is None and len(self._idle) > 1:
            self._retiring = self._loop.call_later(_IDLE_S, self._retire)

    def _retire(self) -> None:
        while len(self._idle) > 1 and self._idle[0][1] <= self._loop.time() - _IDLE_S:
            self._idle.popleft()[0].close()
        is_more = len(self._idle) > 1
        self._retiring = self._loop.call_later(_IDLE_S / 4, self._retire) if is_more else None

    async def await_predecessors(self) -> None:
        while self._predecessors:
            try:
                with contextlib.suppress(FileNotFoundError), self._predecessors[-1].open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._predecessors[-1].unlink()
                self._predecessors.pop()
            except BlockingIOError:
                await asyncio.sleep(_POLL_S)

    def close(self) -> None:
        if self._retiring:
            self._retiring.cancel()
        if self._server:
            self._server.close()
        while self._idle:
            self._idle.pop()[0].close()


class _ForkServer:
    """The broker's end of `fluxres.shell.forkserver`."""

    def __init__(self, folder: str) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._shells: dict[int, _ShellLink] = {}
        self._unsent: deque[tuple[int, socket.socket]] = deque()
        os.makedirs(folder, 0o700, exist_ok=True)
        with contextlib.ExitStack() as later:
            lock, _ = tempfile.mkstemp(".lock", "shells-", folder)
            later.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
            self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            fds = [later.enter_context(theirs).fileno(), lock]
            paths = [str(Path(fluxres.__file__).parent.parent), *filter(os.path.isabs, sys.path)]
            self._process = subprocess.Popen(
                [sys.executable, "-ISXutf8", "-c", _BOOTSTRAP, *map(str, fds), *paths],
                stdin=subprocess.DEVNULL,
                pass_fds=fds,
                cwd="/",
                start_new_session=True,
            )
        self.is_alive = True
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._read)

    def fork(self, shell: "_ShellLink") -> int:
        """Returns the descriptor of a socket, which a new shell will read."""
        ours, theirs = socket.socketpair()
        self._shells[number := next(self._numbers)] = shell
        self._unsent.append((number, theirs))
        if len(self._unsent) == 1:
            self._send()
        return ours.detach()

    def _send(self) -> None:
        while self._unsent:
            number, theirs = self._unsent[0]
            try:
                socket.send_fds(self._socket, [b"%d" % number], [theirs.fileno()])
            except BlockingIOError:
                self._loop.add_writer(self._socket, self._send)
                return
            except OSError as error:
                self._loop.call_soon(self._on_exit, number, True, error.strerror or "")
            self._unsent.popleft()[1].close()
        self._loop.remove_writer(self._socket)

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
        if shell := self._shells.pop(number, None):
            shell.set_verdict(all_dead, failure)

    def close(self) -> None:
        if self.is_alive:
            self.is_alive = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()
            while self._unsent:
                self._unsent.pop()[1].close()
            for number in list(self._shells):  # Nobody is left to clean up if one is killed.
                self._on_exit(number, False, "")
            self._reap()

    def _reap(self) -> None:
        if self._process.poll() is None:
            self._loop.call_later(1.0, self._reap)


class _ShellLink:
    """The broker's end of one shell."""

    def __init__(self, server: _ForkServer, on_idle: Callable[["_ShellLink"], None]) -> None:
        self.listener: Listener | None = None
        self._on_idle = on_idle
        self._has_hung_up = False
        self._verdict: tuple[bool, str] | None = None  # The fork server's word on its exit.
        self._channel = Channel(_AsyncioWatcher(), server.fork(self))
        self._channel.on_message = self._on_message
        self.close = self._channel.close

    @property
    def is_usable(self) -> bool:
        return not self._has_hung_up and self._verdict is None

    def send(self, *message: object) -> None:
        self._channel.send(*message)

    def set_verdict(self, all_dead: bool, failure: str) -> None:
        self._verdict = all_dead, failure
        self._report_loss()

    def _on_message(self, message: Message) -> None:
        listener = self.listener
        if message[0] == "closed":
            self._has_hung_up = True
            self._report_loss()
            return
        if message[0] == "done":
            self.listener = None
            if message[2] and self.is_usable:
                self._on_idle(self)
            else:
                self.close()
        if listener:
            listener(message)

    def _report_loss(self) -> None:
        if self._has_hung_up and self._verdict and (listener := self.listener):
            self.listener, (all_dead, failure) = None, self._verdict
            note = "its shell died, so the job's output may be cut"
            listener(("lost", f"cannot start a shell: {failure}" if failure else note, all_dead))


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
