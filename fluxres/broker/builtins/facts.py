"""What a broker was told: its attributes, and the configuration."""

import errno

from fluxres.broker.module import Module, Request, rpc
from fluxres.config.guests import config_for_guests
from fluxres.messages.broker import (
    Attribute,
    AttributeNames,
    GetAttribute,
    GetConfig,
    ListAttributes,
)
from fluxres.model.errors import quote
from fluxres.wire.message import Json

_IMMUTABLE = 1  # Flux's flag on an attribute that a client may cache.


class AttrService(Module):
    @rpc(GetAttribute, guests=True)
    def get(self, ask: GetAttribute) -> Attribute:
        if ask.name not in (attributes := self.context.attributes()):
            names = ", ".join(sorted(attributes))
            raise OSError(errno.ENOENT, f"no attribute {quote(ask.name)}: there are {names}")
        return Attribute(attributes[ask.name], _IMMUTABLE)

    @rpc(ListAttributes, guests=True)
    def names(self, _: ListAttributes) -> AttributeNames:
        return AttributeNames(sorted(self.context.attributes()))


class ConfigService(Module):
    @rpc(GetConfig, guests=True)
    def get(self, _: GetConfig, request: Request) -> Json:
        config = self.context.config.site.config
        return config if request.is_owner else config_for_guests(config)

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        """The resource module applies it, since it must be on disk before anybody hears of it."""
        return await self.context.client.rpc(
            "resource.reconfigure", request.payload | {"userid": request.userid}, rank=0
        )
