"""A module's way to a service that a client of its own broker has added, such as a scheduler."""

import errno
import os
from collections.abc import Callable

from fluxres.broker.connection import Connection
from fluxres.broker.router import Port, Router
from fluxres.wire.message import REQUEST, ROLE_OWNER, Message


class Channel:
    """Carries RFC 27's requests, which have no matchtag and may get any number of responses."""

    def __init__(
        self, name: str, router: Router, server: Connection, on_response: Callable[[Message], None]
    ) -> None:
        self.closed = server.closed  # A future, which is done once the server has hung up.
        self._name, self._router, self._server = name, router, server
        self._on_response = on_response
        router.mailboxes[name] = self._receive
        server.closed.add_done_callback(lambda _: self.close())

    def send(self, topic: str, payload: bytes | None, flags: int = 0) -> None:
        self._server.send(
            Message(REQUEST, topic, payload, flags, 0, 0, (self._name,), os.getuid(), ROLE_OWNER)
        )

    def close(self) -> None:
        """Drop all later responses."""
        self._router.mailboxes.pop(self._name, None)

    def _receive(self, source: Port, response: Message) -> None:
        if source is self._server:
            self._on_response(response)


class LocalServices:
    def __init__(self, router: Router, new_name: Callable[[], str]) -> None:
        self._router, self._new_name = router, new_name

    def __contains__(self, service: str) -> bool:
        """Whether a module or a client serves this on this broker."""
        return service in self._router.services

    def connect(self, service: str, on_response: Callable[[Message], None]) -> Channel:
        if not isinstance(server := self._router.services.get(service), Connection):
            raise OSError(
                errno.ENOENT,
                f"claim the service '{service}' on rank {self._router.rank} first, by service.add",
            )
        return Channel(self._new_name(), self._router, server, on_response)
