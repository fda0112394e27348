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
        endpoints, site = self.broker.overlay.endpoints, self.broker.settings.site
        if not endpoints.bind:
            raise InputError(
                f"{endpoints.host} does not listen: give it `bind` and `connect` in [bootstrap]"
            )
        return {
            "endpoint": endpoints.connect,
            "keys": endpoints.keys and endpoints.keys[:2],
            "config": site.config,
            "hwloc_xml": site.hwloc.path,
        }

    @rpc("status")
    async def status(self, request: Request) -> Json:
        """This broker's view of its subtree, and the parent of each rank that requests reach.

        A link is not enough: the way to a rank opens when its report has come up to here.
        """
        members = self.broker.overlay.members
        online, torpid = members.online, members.torpid
        ways = {child: ranks for child, ranks in members.split(online).items() if child in ranks}
        tree = {str(self.rank): IdSet(ways)}
        for branch in await asyncio.gather(
            *(self._branch(child, ranks) for child, ranks in ways.items() if len(ranks) > 1)
        ):
            tree |= branch
        return {
            "rank": self.rank,
            "online": str(online),
            "torpid": str(torpid),
            "children": {router: str(ranks) for router, ranks in tree.items() if ranks},
        }

    async def _branch(self, child: int, reached: IdSet) -> dict[str, IdSet]:
        try:
            async with asyncio.timeout(_STATUS_TIMEOUT_S):
                branch = (await self.caller.rpc("overlay.status", rank=child))["children"]
        except OSError:
            return {}
        return {router: IdSet.parse(ranks) & reached for router, ranks in branch.items()}
