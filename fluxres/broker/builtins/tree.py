"""The tree as one broker sees it, and the way into it."""

import asyncio

import fluxres
from fluxres.broker.builtins.health import TreeHealth
from fluxres.broker.module import Context, Module, rpc
from fluxres.broker.overlay.overlay import Overlay
from fluxres.messages.broker import Identify, Identity, Invitation, Invite, OverlayStatus, Subtree
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet

_STATUS_TIMEOUT_S = 2.0


class OverlayService(Module):
    def __init__(self, context: Context, overlay: Overlay) -> None:
        super().__init__(context)
        self._overlay = overlay
        context.serve(TreeHealth(context))

    @rpc(Identify)
    def identify(self, _: Identify) -> Identity:
        return Identity(self._overlay.process)

    @rpc(Invite)
    def invite(self, _: Invite) -> Invitation:
        endpoints, site = self._overlay.endpoints, self.context.config.site
        if not endpoints.bind:
            raise InputError(
                f"{endpoints.host} does not listen: give it `bind` and `connect` in [bootstrap]"
            )
        keys = endpoints.keys and (endpoints.keys.public, endpoints.keys.secret)
        return Invitation(endpoints.connect, keys, site.config, site.hwloc.path)

    @rpc(OverlayStatus, guests=True)
    async def status(self, _: OverlayStatus) -> Subtree:
        """A link is not enough: the way to a rank opens when its report has come up to here."""
        members = self._overlay.members
        online, torpid = members.online, members.torpid
        ways = {child: ranks for child, ranks in members.split(online).items() if child in ranks}
        children = {str(self.rank): IdSet(ways)}
        versions = [(fluxres.__version__, IdSet([self.rank]))]
        versions += [(self._overlay.version_of(child), IdSet([child])) for child in ways]
        routers = (child for child, ranks in ways.items() if len(ranks) > 1)
        for branch in filter(None, await asyncio.gather(*map(self._branch, routers))):
            reached = ways[branch.rank]
            children |= {router: ranks & reached for router, ranks in branch.children.items()}
            versions += [(version, ranks & reached) for version, ranks in branch.versions.items()]
        children = {router: ranks for router, ranks in children.items() if ranks}
        return Subtree(self.rank, online, torpid, children, rankmap.group(versions))

    async def _branch(self, child: int) -> Subtree | None:
        try:
            async with asyncio.timeout(_STATUS_TIMEOUT_S):
                return await self.context.client.call(OverlayStatus(), rank=child)
        except OSError:
            return None
