"""Holds the parent's allocation, ends with it, and repeats the parent's drains here."""

import asyncio
import math
import socket

from fluxres.broker.module import Module
from fluxres.broker.moduleclient import ModuleClient
from fluxres.broker.settings import Parent
from fluxres.client.reconnect import Retry
from fluxres.model import rankmap
from fluxres.model.errors import describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.parent.link import ParentLink

_SOURCE = "parent"

# Ranks here, by reason and by whether it is a stop. The reason is None where it is not known.
Drains = dict[tuple[str | None, bool], IdSet]


class ParentModule(Module):
    """Does nothing unless this instance is nested in a job of another."""

    async def start(self) -> None:
        if parent := self.context.config.settings.parent:
            link = await ParentLink.open(parent.uri)
            self.spawn(DrainMirror(parent, link, self.context.client).run())
            self.spawn(self._hold(link, parent.job))

    async def _hold(self, link: ParentLink, job: int) -> None:
        """Note this instance's URI on its job, in Flux's form, and end with a job that is held."""
        uri = f"ssh://{socket.gethostname()}{self.context.config.settings.socket_path(0)}"
        try:
            await link.rpc("job-manager.memo", {"id": job, "memo": {"uri": uri}})
            if (await link.rpc("job-manager.lookup", {"id": job}))["mode"] != "held":
                return  # A batch job's shell ends the instance.
            why = await link.until_ending(job)
        except OSError as error:
            why = describe(error)
        self.log.warning("the allocation is ending: %s", why)
        self.context.lifecycle.stop(whole_tree=True)


class DrainMirror:
    """Drains each rank of this instance for as long as the parent has drained its node."""

    def __init__(self, parent: Parent, outer: ParentLink, inner: ModuleClient) -> None:
        self._parent, self._outer, self._inner = parent, outer, inner

    async def run(self) -> None:
        """Never gives up: if the parent is gone for good, this instance ends anyway."""
        applied: Drains | None = None
        retry = Retry(give_up_s=math.inf, every_error=True)
        while True:
            async with retry:
                async for change in self._outer.responses("resource.monitor"):
                    ranks = IdSet.parse(change["up"]) | IdSet.parse(change["down"])
                    if not ranks.isdisjoint(self._parent.ranks):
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
        parent, status = self._parent, await self._outer.rpc("resource.status")
        stopped = IdSet.parse(status["stopped"])
        ours = IdSet.from_ranges([(parent.first, parent.first + len(parent.ranks) - 1)])
        return rankmap.group(
            ((drain["reason"], stop), ours.at(parent.ranks.positions(part)))
            for text, drain in status["drain"].items()
            for ranks in [IdSet.parse(text)]
            for stop, part in [(False, ranks - stopped), (True, ranks & stopped)]
        )

    async def _apply(self, before: Drains, after: Drains) -> None:
        common = {"source": _SOURCE, "mode": "overwrite"}
        for (reason, stop), ranks in after.items():
            if fresh := ranks - before.get((reason, stop), EMPTY):
                request = common | {"targets": str(fresh), "reason": reason}
                await self._inner.rpc("resource.down" if stop else "resource.drain", request)
        if lifted := IdSet.union_of(before.values()) - IdSet.union_of(after.values()):
            await self._inner.rpc("resource.undrain", common | {"targets": str(lifted)})
