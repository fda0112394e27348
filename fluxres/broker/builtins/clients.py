"""What a client registers at its own broker: subscriptions, and services."""

import errno
from collections.abc import Mapping

from fluxres.broker.module import Context, Module, Request, rpc
from fluxres.broker.router import Port, Router
from fluxres.messages.broker import AddService, RemoveService, Subscribe, Unsubscribe
from fluxres.model.errors import InputError, brief, quote
from fluxres.wire.framing import MAX_TOPIC_BYTES

MAX_SUBSCRIPTIONS = 1024
MAX_SERVICES = 1024


class ClientService(Module):
    """Serves both `event` and `service`."""

    def __init__(self, context: Context, router: Router, clients: Mapping[str, Port]) -> None:
        super().__init__(context)
        self._router, self._clients = router, clients

    def _client(self, request: Request) -> Port:
        """The connection that sent the request, which must be on this broker."""
        if not (client := self._clients.get((request.message.routes or ("",))[0])):
            raise InputError(
                f"{request.message.topic} is for the client's own broker: give no rank"
            )
        return client

    @rpc(Subscribe, guests=True)
    def subscribe(self, ask: Subscribe, request: Request) -> None:
        prefixes = self._router.subscriptions.setdefault(self._client(request), [])
        if len(prefixes) >= MAX_SUBSCRIPTIONS or len(ask.prefix) > MAX_TOPIC_BYTES:
            raise InputError(
                f"a client may subscribe to {MAX_SUBSCRIPTIONS} prefixes of {MAX_TOPIC_BYTES} bytes"
            )
        prefixes.append(ask.prefix)

    @rpc(Unsubscribe, guests=True)
    def unsubscribe(self, ask: Unsubscribe, request: Request) -> None:
        prefixes = self._router.subscriptions.get(self._client(request), [])
        if ask.prefix not in prefixes:
            raise OSError(errno.ENOENT, f"not subscribed to {quote(ask.prefix)}")
        prefixes.remove(ask.prefix)

    @rpc(AddService)
    def add(self, ask: AddService, request: Request) -> None:
        name, services = ask.service, self._router.services
        if not 0 < len(name) <= MAX_TOPIC_BYTES or "." in name:
            raise InputError(
                f"bad service name {quote(name)}: it is a topic's first word, with no dot"
            )
        if name in services:
            raise OSError(errno.EEXIST, f"the service {brief(name)} exists already")
        if len(services) >= MAX_SERVICES:
            raise OSError(errno.ENOSPC, f"this broker has {MAX_SERVICES} services: remove one")
        services[name] = self._client(request)

    @rpc(RemoveService)
    def remove(self, ask: RemoveService, request: Request) -> None:
        if self._router.services.get(ask.service) is not self._client(request):
            raise OSError(errno.ENOENT, f"this client did not add a service {quote(ask.service)}")
        del self._router.services[ask.service]
