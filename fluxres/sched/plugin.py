"""The scheduler base class: follows discover and monitor, and calls the plugin at each change."""

import asyncio
import contextlib
from collections.abc import Mapping

from fluxres.client import AsyncClient, ResourceUpdate, watch_resources
from fluxres.model import IdSet, ResourceSet
from fluxres.model.errors import describe, inert
from fluxres.model.idset import EMPTY


class Scheduler:
    """Override the hooks that you need. The attributes are up to date before any is called."""

    eager = False  # Whether to hear of ranks as they get known, without waiting for the base set.

    resources = ResourceSet()  # Every known rank, up or not.
    up = EMPTY
    complete = False  # Whether the base set has come.
    missing = EMPTY  # The ranks that are still unknown.

    def on_added(self, resources: ResourceSet) -> None:
        """These ranks are new, or have other resources than before."""

    def on_removed(self, ranks: IdSet) -> None:
        """These ranks are no longer in the set."""

    def on_up(self, ranks: IdSet) -> None:
        """These ranks may be used. Each has been through `on_added`."""

    def on_down(self, ranks: IdSet, why: Mapping[str, IdSet]) -> None:
        """These ranks may not be used. Called again for a rank whose causes change."""

    async def serve(self, uri: str | None = None) -> None:
        """Follow the instance until it shuts down. A lost connection raises OSError."""
        async with (
            AsyncClient(uri) as client,
            contextlib.aclosing(watch_resources(client, eager=self.eager)) as updates,
        ):
            async for update in updates:
                self._apply(update)

    def run(self, uri: str | None = None) -> None:
        """`serve`, as a program's main function: a failure exits with one line."""
        try:
            asyncio.run(self.serve(uri))
        except OSError as error:
            raise SystemExit(f"{type(self).__name__}: {inert(describe(error))}") from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None

    def _apply(self, update: ResourceUpdate) -> None:
        self.resources, self.up = update.resources, update.up
        self.complete, self.missing = update.complete, update.missing
        if update.removed:
            self.on_removed(update.removed)
        if update.added:
            self.on_added(update.resources.select(update.added))
        if down := update.went_down:
            self.on_down(down, {cause: r & down for cause, r in update.why.items() if r & down})
        if update.went_up:
            self.on_up(update.went_up)
