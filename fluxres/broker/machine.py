"""All that a broker itself takes from its machine. The simulation gives it another."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
from collections.abc import Callable, Iterator
from typing import Protocol

from fluxres.broker.clock import SYSTEM_CLOCK, Clock
from fluxres.broker.overlay.endpoints import Endpoints
from fluxres.broker.overlay.network import Network, ZmqNetwork
from fluxres.store.lock import lock_folder

_BACKLOG = 4096


class Listener(Protocol):
    async def start_serving(self) -> None:
        """Clients that come before this wait."""

    def close(self) -> None: ...


class Machine:
    clock: Clock = SYSTEM_CLOCK

    def network(self, endpoints: Endpoints) -> Network:
        return ZmqNetwork(endpoints)

    async def listen(self, path: str, accept: Callable[[], asyncio.BaseProtocol]) -> Listener:
        """Make the UNIX socket for the broker's clients."""
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(path)
        except OSError as error:
            text = f"cannot make the socket {path}: {error.strerror or error}. Use another --rundir"
            raise OSError(error.errno or errno.ENAMETOOLONG, text) from None
        os.chmod(path, 0o777)  # Who is admitted is decided by peer credentials.
        listener.listen(_BACKLOG)
        return await asyncio.get_running_loop().create_unix_server(
            accept, sock=listener, backlog=_BACKLOG, start_serving=False
        )

    @contextlib.contextmanager
    def lock(self, statedir: str) -> Iterator[None]:
        fd = lock_folder(statedir)
        try:
            yield
        finally:
            os.close(fd)

    def capture_logs(self, handler: logging.Handler) -> None:
        logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


THIS_MACHINE = Machine()
