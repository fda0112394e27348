"""Follows an instance's resources and their availability."""

import asyncio
from collections.abc import AsyncGenerator

from fluxres.client.aio import AsyncClient
from fluxres.client.reconnect import Retry
from fluxres.client.view import ResourceUpdate, View


async def watch_resources(
    client: AsyncClient, *, eager: bool = False
) -> AsyncGenerator[ResourceUpdate, None]:
    """Yield each change until the instance shuts down. No rank is up before it is known.

    The first update is the base set, or with `eager`, whatever is known so far.
    """
    view, retry = View(), Retry()
    while True:
        view.reopen()
        async with (
            retry,
            client.stream("resource.discover", {"eager": eager}) as discover,
            client.stream("resource.monitor") as monitor,
        ):
            sides = [(discover, view.on_discover), (monitor, view.on_monitor)]
            reads = {asyncio.ensure_future(side[0].next()): side for side in sides}
            try:
                while True:
                    done, _ = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
                    stream, take = reads.pop(read := done.pop())
                    if (response := read.result()) is None:
                        return
                    retry.reset()
                    if update := take(response):
                        # After a break, ranks that are probed again must not look removed.
                        eager = eager and not update.resources.ranks
                        yield update
                    reads[asyncio.ensure_future(stream.next())] = stream, take
            finally:
                for read in reads:
                    read.cancel()
                await asyncio.gather(*reads, return_exceptions=True)
