"""Passes bytes both ways between a client's tcp connection and a server that comes later."""

import socket
from collections.abc import Callable
from functools import partial

from fluxres.shell.loop import Loop

_READ_BYTES = 2**16
_CLIENT = 0


class Relay:
    """Until `attach`, `on_hello` gets all that the client has said so far."""

    def __init__(
        self,
        loop: Loop,
        client: socket.socket,
        on_hello: Callable[["Relay", bytes], None],
        on_closed: Callable[["Relay"], None],
    ) -> None:
        self._loop, self._on_hello, self._on_closed = loop, on_hello, on_closed
        self._ends: list[socket.socket] = []
        self._said = [b"", b""]  # By each end, and not yet taken by the other.
        self.attach(client)

    def attach(self, end: socket.socket) -> None:
        end.setblocking(False)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._ends.append(end)
        self._watch()

    def _watch(self) -> None:
        """An end is read only once the other has taken its last bytes."""
        for side, end in enumerate(self._ends):
            may_say_more = len(self._ends) == 1 or not self._said[side]
            read = partial(self._read, side) if may_say_more else None
            write = partial(self._write, side) if self._said[1 - side] else None
            self._loop.watch(end.fileno(), read, write)

    def _read(self, side: int) -> None:
        try:
            data = self._ends[side].recv(_READ_BYTES)
            # libpmix writes a message in parts, and each waits until the last is acknowledged.
            self._ends[side].setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._said[side] += data
        if not data:
            self.close()
            self._on_closed(self)
        elif len(self._ends) == 1:
            self._on_hello(self, self._said[_CLIENT])
        else:
            self._write(1 - side)

    def _write(self, side: int) -> None:
        data = self._said[1 - side]
        try:
            self._said[1 - side] = data[self._ends[side].send(data) :]
        except BlockingIOError:
            pass
        except OSError:  # That end has gone, as a read will tell.
            self._said[1 - side] = b""
        self._watch()

    def close(self) -> None:
        while self._ends:
            self._loop.watch(self._ends[-1].fileno())
            self._ends.pop().close()
