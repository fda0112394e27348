"""Bounds what each guest's connections may cost one broker, so that none can crowd out the rest."""

import asyncio

MAX_CONNECTIONS = 256
MAX_REQUEST_BYTES = 3 * 2**20
MAX_OPEN_REQUESTS = 50_000
MAX_OPEN_BYTES = 32 * 2**20  # In the payloads of open requests. Beyond it, the guest must wait.
MAX_UNREAD_BYTES = 64 * 2**20


class Guest:
    """One user's load, over all of their connections."""

    def __init__(self) -> None:
        self.transports: set[asyncio.Transport] = set()
        self._sizes: dict[str, int] = {}  # Of each open request, by its id.
        self._open_bytes, self._is_paused = 0, False

    @property
    def may_ask(self) -> bool:
        return len(self._sizes) < MAX_OPEN_REQUESTS

    @property
    def has_left_too_much_unread(self) -> bool:
        return sum(each.get_write_buffer_size() for each in self.transports) > MAX_UNREAD_BYTES

    def admit(self, transport: asyncio.Transport) -> bool:
        if len(self.transports) >= MAX_CONNECTIONS:
            return False
        self.transports.add(transport)
        if self._is_paused:
            asyncio.get_running_loop().call_soon(self._pace)  # It begins to read only by then.
        return True

    def open(self, id_: str, size_bytes: int) -> None:
        self._sizes[id_] = size_bytes
        self._open_bytes += size_bytes
        if self._open_bytes > MAX_OPEN_BYTES:
            self._pace()

    def close(self, id_: str) -> None:
        self._open_bytes -= self._sizes.pop(id_, 0)
        if self._is_paused and self._open_bytes <= MAX_OPEN_BYTES:
            self._pace()

    def _pace(self) -> None:
        self._is_paused = self._open_bytes > MAX_OPEN_BYTES
        for transport in self.transports:
            if self._is_paused:
                transport.pause_reading()
            else:
                transport.resume_reading()
