"""What a client registers at its own broker: subscriptions, and services."""

import errno

from fluxres.broker.module import Module, Request, rpc
from fluxres.broker.router import Port
from fluxres.model.errors import InputError, brief, quote
from fluxres.wire.framing import MAX_TOPIC_BYTES

MAX_SUBSCRIPTIONS = 1024
MAX_SERVICES = 1024


class _ClientService(Module):
    def _client(self, request: Request) -> Port:
        """The connection that sent the request, which must be on this broker."""
        if not (client := self.broker.clients.get((request.message.routes or ("",))[0])):
            raise InputError(
                f"{request.message.topic} is for the client's own broker: give no rank"
            )
        return client


class EventService(_ClientService):
    open_to_guests = ("subscribe", "unsubscribe")

    @rpc("subscribe")
    def subscribe(self, request: Request) -> None:
        prefix = request.get("topic", str)
        prefixes = self.broker.router.subscriptions.setdefault(self._client(request), [])
        if len(prefixes) >= MAX_SUBSCRIPTIONS or len(prefix) > MAX_TOPIC_BYTES:
            raise InputError(
                f"a client may subscribe to {MAX_SUBSCRIPTIONS} prefixes of {MAX_TOPIC_BYTES} bytes"
            )
        prefixes.append(prefix)

    @rpc("unsubscribe")
    def unsubscribe(self, request: Request) -> None:
        prefix = request.get("topic", str)
        prefixes = self.broker.router.subscriptions.get(self._client(request), [])
        if prefix not in prefixes:
            raise OSError(errno.ENOENT, f"not subscribed to {quote(prefix)}")
        prefixes.remove(prefix)


class ServiceService(_ClientService):
    @rpc("add")
    def add(self, request: Request) -> None:
        name, services = request.get("service", str), self.broker.router.services
        if not 0 < len(name) <= MAX_TOPIC_BYTES or "." in name:
            raise InputError(
                f"bad service name {quote(name)}: it is a topic's first word, with no dot"
            )
        if name in services:
            raise OSError(errno.EEXIST, f"the service {brief(name)} exists already")
        if len(services) >= MAX_SERVICES:
            raise OSError(errno.ENOSPC, f"this broker has {MAX_SERVICES} services: remove one")
        services[name] = self._client(request)

    @rpc("remove")
    def remove(self, request: Request) -> None:
        name, services = request.get("service", str), self.broker.router.services
        if services.get(name) is not self._client(request):
            raise OSError(errno.ENOENT, f"this client did not add a service {quote(name)}")
        del services[name]
