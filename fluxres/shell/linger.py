"""Lets a short job report its start and its end at once, so that its broker wakes only once."""

import time
from collections.abc import Callable

from fluxres.shell.channel import Channel, pack
from fluxres.shell.loop import Loop
from fluxres.shell.plan import Message

_LINGER_S = 0.005


class LingeringStarts:
    """A `Connection` to the broker, on which "started" waits a moment for the next message.

    It does not wait if it has an endpoint, which the job's other shells need in order to start.
    """

    def __init__(self, channel: Channel, loop: Loop) -> None:
        self.on_message: Callable[[Message], None] = lambda _: None
        self._channel, self._loop, self._unsent = channel, loop, b""
        channel.on_message = lambda message: self.on_message(message)  # noqa: PLW0108

    def send(self, *message: object) -> None:
        match message:
            case "started", _, endpoint if not endpoint:
                self._unsent += pack(("at", time.time(), *message))
                self._loop.after(_LINGER_S, self._flush)
            case _:
                self._unsent += pack(message)
                self._flush()

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, b""
        if unsent:
            self._channel.send_bytes(unsent)

    def close(self) -> None:
        self._channel.close()
