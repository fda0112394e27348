"""The tree as one broker sees it, and the way into it."""

import asyncio

from fluxres.broker.module import Module, Request, rpc
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.wire.message import Json

_STATUS_TIMEOUT_S = 2.0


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
