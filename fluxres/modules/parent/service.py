"""Holds the parent's allocation, ends with it, and repeats the parent's drains here."""

import asyncio
import contextlib

from fluxres.broker.module import Module
from fluxres.broker.settings import Parent
from fluxres.client.aio import AsyncClient
from fluxres.client.session import PASSING_ERRORS
from fluxres.model import rankmap
from fluxres.model.errors import describe
from fluxres.model.idset import EMPTY, IdSet

_SOURCE = "parent"
_RETRY_S = 0.2

# Ranks here, by reason and by whether it is a stop. The reason is None where it is not known.
Drains = dict[tuple[str | None, bool], IdSet]


class ParentModule(Module):
    async def start(self) -> None:
        if parent := self.broker.settings.parent:
            self._client = await AsyncClient(parent.uri).connect()
            self.spawn(self._hold(parent))
            self.spawn(self._follow_drains(parent))

    async def stop(self) -> None:
        if self.broker.settings.parent:
            for task in self.tasks:
                task.cancel()
            self._client.close()

    async def _hold(self, parent: Parent) -> None:
        why = ""
        while not why:
            try:
                why = await self._until_ending(parent)
            except OSError as error:
                why = "" if error.errno in PASSING_ERRORS else describe(error)
                await asyncio.sleep(0 if why else _RETRY_S)
        self.log.warning("the allocation is ending: %s", why)
        self.broker.stop(whole_tree=True)

    async def _until_ending(self, parent: Parent) -> str:
        async for news in self._client.stream("job-manager.attach", {"id": parent.job, "after": 0}):
            if end := news.get("ending") or news.get("finish"):
                return str(end["reason"] or end["state"])
        return "the parent instance shut down"

    async def _follow_drains(self, parent: Parent) -> None:
        applied: Drains | None = None
        while True:
            with contextlib.suppress(OSError):  # If the parent is gone for good, `_hold` ends all.
                async with self._client.stream("resource.monitor") as changes:
                    async for change in changes:
                        ranks = IdSet.parse(change["up"]) | IdSet.parse(change["down"])
                        if not ranks.isdisjoint(parent.ranks):
                            wanted = await self._drains_of(parent)
                            before = await self._left_over() if applied is None else applied
                            await self._apply(before, wanted)
                            applied = wanted
            await asyncio.sleep(_RETRY_S)

    async def _left_over(self) -> Drains:
        """The ranks that this module drained before it was reloaded, under other drains too."""
        drained_by = (await self.caller.rpc("resource.summary"))["drained_by"]
        return {(None, False): IdSet.parse(drained_by.get(_SOURCE, ""))}

    async def _drains_of(self, parent: Parent) -> Drains:
        status = await self._client.rpc("resource.status")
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
                await self.caller.rpc("resource.down" if stop else "resource.drain", request)
        if lifted := IdSet.union_of(before.values()) - IdSet.union_of(after.values()):
            await self.caller.rpc("resource.undrain", common | {"targets": str(lifted)})
