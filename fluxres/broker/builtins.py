"""The services that every broker has, whatever modules it loads."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Coroutine
from typing import Any

import fluxres
from fluxres.broker.logbuffer import MAX_ENTRY_CHARS
from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.broker.router import Port
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.wire.framing import MAX_TOPIC_BYTES
from fluxres.wire.message import ROLE_OWNER, Json

MAX_SUBSCRIPTIONS = 1024
MAX_SERVICES = 1024

_IMMUTABLE = 1  # Flux's flag on an attribute that a client may cache.
_STATUS_TIMEOUT_S = 2.0


class BrokerService(Module):
    @rpc("shutdown")
    async def shutdown(self, request: Request) -> None:
        """Answers once the store is closed, so that the caller may start on it again at once."""
        if self.rank != 0:
            raise InputError("broker.shutdown is for rank 0: send it there")
        self.broker.stop(whole_tree=True)
        await self.broker.stopped_modules.wait()

    @rpc("leave")
    def leave(self, request: Request) -> None:
        """This broker alone stops. Its children attach further up."""
        if self.rank == 0:
            raise InputError("rank 0 cannot leave: use broker.shutdown")
        self.broker.stop(whole_tree=False)

    @stream("dmesg")
    async def dmesg(self, request: Request) -> AsyncGenerator[Json, None]:
        follow, buffer, sent = request.get("follow", bool, False), self.broker.logs, 0
        while True:
            entries, sent = buffer.since(sent), buffer.count
            for entry in entries:
                yield entry
            if not follow:
                return
            while buffer.count == sent:
                await buffer.changed.wait()

    @rpc("log")
    def append(self, request: Request) -> None:
        timestamp = min(request.get("timestamp", float), time.time())
        texts = {k: request.get(k, str)[:MAX_ENTRY_CHARS] for k in ("level", "name", "message")}
        self.broker.logs.append({"timestamp": timestamp, "rank": request.get("rank", int)} | texts)


class AttrService(Module):
    open_to_guests = ("get", "list")

    def _attributes(self) -> dict[str, object]:
        settings = self.broker.settings
        return {
            "rank": self.rank,
            "size": len(self.broker.overlay.hosts),
            "hostlist": self.broker.overlay.hosts,
            "hostname": self.broker.overlay.wiring.host,
            "local-uri": settings.uri(self.rank),
            "rundir": settings.rundir,
            "statedir": settings.statedir,
            "instance-level": settings.level,
            "broker.pid": os.getpid(),
            "broker.quorum": settings.quorum,
            "broker.restartable": int(self.rank == 0 and self.broker.overlay.wiring.lasting),
            "broker.starttime": f"{self.broker.started_at:.2f}",
            "security.owner": os.getuid(),
            "tbon.topo": f"kary:{settings.fanout}" if settings.fanout else "custom",
            "version": fluxres.__version__,
        }

    @rpc("get")
    def get(self, request: Request) -> Json:
        name, attributes = request.get("name", str), self._attributes()
        if name not in attributes:
            names = ", ".join(sorted(attributes))
            raise OSError(errno.ENOENT, f"no attribute {quote(name)}: there are {names}")
        return {"value": str(attributes[name]), "flags": _IMMUTABLE}

    @rpc("list")
    def names(self, request: Request) -> Json:
        return {"names": sorted(self._attributes())}


class ConfigService(Module):
    open_to_guests = ("get",)

    @rpc("get")
    def get(self, request: Request) -> Json:
        """A provider's commands and variables may hold secrets, so guests do not get them."""
        config = self.broker.settings.site.config
        if request.message.rolemask & ROLE_OWNER or "pools" not in config:
            return config
        pools = config["pools"].items()
        hidden: Json = {name: pool | {"provider": {}} for name, pool in pools if "provider" in pool}
        return config | {"pools": config["pools"] | hidden}

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        """The resource module applies it, since it must be on disk before anybody hears of it."""
        return await self.caller.rpc(
            "resource.reconfigure", request.payload | {"userid": request.userid}, rank=0
        )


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


class ModuleService(Module):
    open_to_guests = ("list",)

    @rpc("list")
    def names(self, request: Request) -> Json:
        return {
            "mods": [
                {
                    "name": name,
                    "path": f"{type(port.module).__module__}:{type(port.module).__name__}",
                    "requests": len(port.answering),
                }
                for name, port in self.broker.modules.loaded.items()
            ]
        }

    @rpc("load")
    def load(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.load(request.get("name", str)))

    @rpc("remove")
    def remove(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.remove(request.get("name", str)))

    @rpc("reload")
    def reload(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.reload(request.get("name", str)))


def _to_its_end(work: Coroutine[Any, Any, None]) -> Awaitable[None]:
    """A caller that hangs up must not leave a module half loaded."""
    return asyncio.shield(work)


class OverlayService(Module):
    open_to_guests = ("status",)

    @rpc("identify")
    def identify(self, request: Request) -> Json:
        return {"process": self.broker.overlay.process}

    @rpc("invite")
    def invite(self, request: Request) -> Json:
        """What `fluxres join` needs to attach here. The owner could read the key's file as well."""
        wiring, site = self.broker.overlay.wiring, self.broker.settings.site
        if not wiring.bind:
            raise InputError(
                f"{wiring.host} does not listen: give it `bind` and `connect` in [bootstrap]"
            )
        return {
            "endpoint": wiring.connect,
            "keys": wiring.keys and wiring.keys[:2],
            "config": site.config,
            "hwloc_xml": site.hwloc.path,
        }

    @rpc("status")
    async def status(self, request: Request) -> Json:
        """This broker's view of its subtree, and each attached rank's parent."""
        members = self.broker.overlay.members
        children = dict(members.children)
        below = await asyncio.gather(
            *(self._ask(r) for r, c in children.items() if len(c.online) > 1)
        )
        tree = {str(self.rank): str(IdSet(children))} if children else {}
        for branch in below:
            tree |= branch
        return {
            "rank": self.rank,
            "online": str(members.online),
            "torpid": str(members.torpid),
            "children": tree,
        }

    async def _ask(self, rank: int) -> Json:
        try:
            async with asyncio.timeout(_STATUS_TIMEOUT_S):
                return dict((await self.caller.rpc("overlay.status", rank=rank))["children"])
        except OSError:
            return {}


BUILTINS: dict[str, type[Module]] = {
    "attr": AttrService,
    "broker": BrokerService,
    "config": ConfigService,
    "event": EventService,
    "module": ModuleService,
    "overlay": OverlayService,
    "service": ServiceService,
}
