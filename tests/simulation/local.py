"""A broker's UNIX socket. The protocols at both ends are the real ones."""

import asyncio
import errno
import os
import struct

from fluxres.client import aio
from fluxres.messages.exec import INPUT_TOPIC

_LATENCY_S = 0.0001


class Server:
    def __init__(self, protocol_factory):
        self.process, self.protocol_factory = asyncio.get_running_loop(), protocol_factory
        self.is_serving = False

    async def start_serving(self):
        self.is_serving = True

    def close(self):
        self.is_serving = False


class Transport:
    def __init__(self, process, protocol, skip_bytes=0):
        self.process, self.protocol, self.peer = process, protocol, None
        self._skip_bytes, self._is_closing, self._is_lost = skip_bytes, False, False
        process.at_exit.append(self.close)

    def write(self, data):
        if not self._is_closing:
            self.peer.process.call_later(_LATENCY_S, self.peer._receive, bytes(data))

    def _receive(self, data):
        data, self._skip_bytes = data[self._skip_bytes :], 0
        if data and not self._is_closing:
            self.protocol.data_received(data)

    def close(self):
        if not self._is_closing:
            self._is_closing = True
            self.process.call_soon(lambda: self.protocol.connection_lost(None))
            self.peer.process.call_later(_LATENCY_S, self.peer.close)

    abort = close

    def is_closing(self):
        return self._is_closing

    def get_extra_info(self, name):
        return self

    def getsockopt(self, *_):
        return struct.pack("iII", 1, os.getuid(), 0)

    def get_write_buffer_size(self):
        return 0

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class Client(aio.AsyncClient):
    def __init__(self, node):
        super().__init__(f"local://n{node.rank}")
        self.node = node

    async def connect(self):
        server, loop = self.node.machine.server, asyncio.get_running_loop()
        if not (server and server.process.is_alive):
            raise OSError(errno.ECONNREFUSED, "the broker is not running")
        while not server.is_serving:  # It waits in the backlog while the modules load.
            await asyncio.sleep(0.01)
            if not server.process.is_alive:
                raise OSError(errno.ECONNRESET, "the broker died")
        self._open = aio.Connection()
        ours = self._open.transport = Transport(loop, self._open, skip_bytes=1)  # The greeting.
        theirs = Transport(server.process, None)
        ours.peer, theirs.peer = theirs, ours

        def accept():
            theirs.protocol = server.protocol_factory()
            theirs.protocol.connection_made(theirs)

        server.process.call_soon(accept)
        return self

    async def send_input(self, payload, rank):
        await self._rpc(INPUT_TOPIC, payload, rank, None)
