"""What a broker was told: its attributes, and the configuration."""

import errno
import os

import fluxres
from fluxres.broker.module import Module, Request, rpc
from fluxres.config.guests import config_for_guests
from fluxres.model.errors import quote
from fluxres.wire.message import ROLE_OWNER, Json

_IMMUTABLE = 1  # Flux's flag on an attribute that a client may cache.


class AttrService(Module):
    open_to_guests = ("get", "list")

    def _attributes(self) -> dict[str, object]:
        settings = self.broker.settings
        return {
            "rank": self.rank,
            "size": len(self.broker.overlay.hosts),
            "hostlist": self.broker.overlay.hosts,
            "hostname": self.broker.overlay.endpoints.host,
            "local-uri": settings.uri(self.rank),
            "rundir": settings.rundir,
            "statedir": settings.statedir,
            "instance-level": settings.level,
            "broker.pid": os.getpid(),
            "broker.quorum": settings.quorum,
            "broker.restartable": int(
                self.rank == 0 and self.broker.overlay.endpoints.is_system_instance
            ),
            "broker.starttime": f"{self.broker.started_at:.2f}",
            "security.owner": os.getuid(),
            "tbon.topo": str(settings.tree),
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
        config = self.broker.settings.site.config
        return config if request.message.rolemask & ROLE_OWNER else config_for_guests(config)

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        """The resource module applies it, since it must be on disk before anybody hears of it."""
        return await self.caller.rpc(
            "resource.reconfigure", request.payload | {"userid": request.userid}, rank=0
        )
