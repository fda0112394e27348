"""Ties a child instance to its job in the parent: its URI, its time limit, and its end."""

import contextlib
import math
import socket

from fluxres.broker.module import Module
from fluxres.client.reconnect import Retry
from fluxres.messages.nesting import Extend
from fluxres.model.errors import describe
from fluxres.modules.parent.drains import DrainMirror
from fluxres.modules.parent.grants import Grant, Grants
from fluxres.modules.parent.link import ParentLink
from fluxres.modules.parent.resizing import NotNested, Resizing


class ParentModule(Module):
    """Does nothing unless this instance is nested in a job of another."""

    _resizing: Resizing | None = None

    async def start(self) -> None:
        context = self.context
        if (parent := context.config.settings.parent) is None:
            context.serve(NotNested())
            return
        link = await ParentLink.open(parent.uri)
        grants = Grants(Grant(parent.job, parent.ranks, parent.first))
        self._resizing = context.serve(Resizing(context, link, grants))
        self.spawn(DrainMirror(grants, link, context.client).run())
        self.spawn(self._note_uri(link, parent.job))
        self.spawn(self._hold(link, parent.job))
        self.spawn(self._follow_limit(link, parent.job))

    async def stop(self) -> None:
        if self._resizing:
            await self._resizing.close()

    async def _note_uri(self, link: ParentLink, job: int) -> None:
        """On its job, in Flux's form. The parent refuses that for as long as its disk is full."""
        uri = f"ssh://{socket.gethostname()}{self.context.config.settings.socket_path(0)}"
        retry = Retry(give_up_s=math.inf, pause_s=1.0, every_error=True)
        while True:
            async with retry:
                await link.rpc("job-manager.memo", {"id": job, "memo": {"uri": uri}})
                return

    async def _hold(self, link: ParentLink, job: int) -> None:
        """End with a job that is held."""
        try:
            if (await link.rpc("job-manager.lookup", {"id": job}))["mode"] != "held":
                return  # A batch job's shell ends the instance.
            why = await link.until_ending(job)
        except OSError as error:
            why = describe(error)
        self.log.warning("the allocation is ending: %s", why)
        self.context.lifecycle.stop(whole_tree=True)

    async def _follow_limit(self, link: ParentLink, job: int) -> None:
        known = self.context.config.site.merged.given.expiration
        with contextlib.suppress(OSError):  # The parent is gone, and this instance goes with it.
            async for page in link.responses("job-manager.eventlog", {"id": job, "follow": True}):
                expiration = None
                for event in page["events"]:
                    if event["name"] in ("resource-update", "realloc"):
                        expiration = event.get("context", {}).get("expiration")
                if expiration is not None and expiration != known:
                    await self.context.client.call(Extend(expiration=(known := expiration)))
