"""Messages over a stream socket: between a shell and its broker, or two shells of one machine."""

import os
from collections.abc import Callable
from typing import Any, Protocol

import msgpack

from fluxres.shell.loop import Callback
from fluxres.shell.plan import Message

_READ_BYTES = 2**16
_MAX_MESSAGE_BYTES = 2**31 - 1

pack: Callable[[Message], bytes] = msgpack.Packer(unicode_errors="surrogateescape").pack


def unpacker(max_bytes: int = _MAX_MESSAGE_BYTES) -> Any:
    """Feed it bytes, and iterate over it for the messages that are complete."""
    return msgpack.Unpacker(
        read_size=2**14,
        use_list=False,
        unicode_errors="surrogateescape",
        max_buffer_size=max_bytes,
    )


class Watcher(Protocol):
    """What a channel needs of an event loop. See `Loop.watch`."""

    def watch(
        self, fd: int, read: Callback | None = None, write: Callback | None = None
    ) -> None: ...


class Connection(Protocol):
    """`on_message` gets each message, and then ("closed",) if the other end has gone."""

    on_message: Callable[[Message], None]

    def send(self, *message: object) -> None: ...

    def close(self) -> None: ...


class Channel:
    """A `Connection` that owns a socket's descriptor. Its users bound how much they send."""

    def __init__(self, loop: Watcher, fd: int, max_bytes: int = _MAX_MESSAGE_BYTES) -> None:
        self.on_message: Callable[[Message], None] = lambda _: None
        self._loop, self._fd = loop, fd
        self._incoming, self._outgoing = unpacker(max_bytes), bytearray()
        os.set_blocking(fd, False)
        loop.watch(fd, self._read)

    @property
    def unsent_bytes(self) -> int:
        return len(self._outgoing) if self._fd >= 0 else 0

    def send(self, *message: object) -> None:
        self.send_bytes(pack(message))

    def send_bytes(self, data: bytes) -> None:
        if self._fd >= 0:
            was_waiting = bool(self._outgoing)
            self._outgoing += data
            if not was_waiting and not self._write():
                self._loop.watch(self._fd, self._read, self._on_writable)

    def _write(self) -> bool:
        """Returns whether nothing is left to send."""
        try:
            del self._outgoing[: os.write(self._fd, self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:  # The other end has gone. `_read` tells, after its last messages.
            self._outgoing.clear()
        return not self._outgoing

    def _on_writable(self) -> None:
        if self._write():
            self._loop.watch(self._fd, self._read)

    def _read(self) -> None:
        try:
            data = os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
            self.on_message(("closed",))
            return
        self._incoming.feed(data)
        for message in self._incoming:
            if self._fd >= 0:
                self.on_message(message)

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.watch(self._fd)
            os.close(self._fd)
            self._fd = -1
