"""Drains each rank of this instance for as long as the parent has drained its node.

A drain waits for jobs to finish, and a batch job cannot finish without its nodes. So it hears only
of stops. An allocation has a person in it, and hears of all but the drains of a rolling reboot.
"""

import asyncio
import math

from fluxres.broker.moduleclient import ModuleClient
from fluxres.client.reconnect import Retry
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.parent.grants import Grants
from fluxres.modules.parent.link import ParentLink

_SOURCE = "parent"

# Ranks here, by reason and by whether it is a stop. The reason is None where it is not known.
Drains = dict[tuple[str | None, bool], IdSet]


class DrainMirror:
    def __init__(self, grants: Grants, outer: ParentLink, inner: ModuleClient) -> None:
        self._grants, self._outer, self._inner = grants, outer, inner

    async def run(self) -> None:
        """Never gives up: if the parent is gone for good, this instance ends anyway."""
        applied: Drains | None = None
        retry = Retry(give_up_s=math.inf, every_error=True)
        while True:
            async with retry:
                async for change in self._outer.responses("resource.monitor"):
                    ranks = IdSet.parse(change["up"]) | IdSet.parse(change["down"])
                    if self._grants.inward(ranks):
                        wanted = await self._wanted()
                        before = await self._left_over() if applied is None else applied
                        await self._apply(before, wanted)
                        applied = wanted
                await asyncio.sleep(1.0)  # The parent has shut down.

    async def _left_over(self) -> Drains:
        """The ranks that this module drained before it was reloaded, under other drains too."""
        drained_by = (await self._inner.rpc("resource.summary"))["drained_by"]
        return {(None, False): IdSet.parse(drained_by.get(_SOURCE, ""))}

    async def _wanted(self) -> Drains:
        """The parent's drains, with its ranks turned into this instance's."""
        status = await self._outer.rpc("resource.status")
        stopped = IdSet.parse(status["stopped"])
        heeded = stopped | await self._drained_for_people()
        return rankmap.group(
            ((drain["reason"], stop), self._grants.inward(part))
            for text, drain in status["drain"].items()
            for ranks in [IdSet.parse(text) & heeded]
            for stop, part in [(False, ranks - stopped), (True, ranks & stopped)]
        )

    async def _drained_for_people(self) -> IdSet:
        own = await self._outer.rpc("job-manager.lookup", {"id": self._grants.own.job})
        if own["mode"] != "held":
            return EMPTY
        drained_by = (await self._outer.rpc("resource.summary"))["drained_by"]
        return IdSet.union_of(
            IdSet.parse(r) for source, r in drained_by.items() if source != "roll"
        )

    async def _apply(self, before: Drains, after: Drains) -> None:
        common = {"source": _SOURCE, "mode": "overwrite"}
        for (reason, stop), ranks in after.items():
            if fresh := ranks - before.get((reason, stop), EMPTY):
                request = common | {"targets": str(fresh), "reason": reason}
                await self._inner.rpc("resource.down" if stop else "resource.drain", request)
        lifted = IdSet.union_of(before.values()) - IdSet.union_of(after.values())
        if lifted := lifted - self._grants.gone:
            await self._inner.rpc("resource.undrain", common | {"targets": str(lifted)})
