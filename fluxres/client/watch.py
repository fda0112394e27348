"""Follows an instance's resources and their availability."""

import asyncio
from collections.abc import AsyncGenerator

from fluxres.client.aio import AsyncClient
from fluxres.client.resuming import GIVE_UP_S, RETRY_S
from fluxres.client.session import PASSING_ERRORS
from fluxres.client.view import ResourceUpdate, View


async def watch_resources(
    client: AsyncClient, *, eager: bool = False
) -> AsyncGenerator[ResourceUpdate, None]:
    """Yield each change until the instance shuts down. No rank is up before it is known.

    The first update is the base set, or with `eager`, whatever is known so far.
    """
    view, now = View(), asyncio.get_running_loop().time
    failing_since = None
    while True:
        view.reopen()
        discover = client.stream("resource.discover", {"eager": eager})
        monitor = client.stream("resource.monitor")
        sides = [(discover, view.on_discover), (monitor, view.on_monitor)]
        reads = {asyncio.ensure_future(stream.next()): (stream, take) for stream, take in sides}
        try:
            while True:
                done, _ = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
                stream, take = reads.pop(read := done.pop())
                if (response := read.result()) is None:
                    return
                failing_since = None
                if update := take(response):
                    # After a break, ranks that are probed again must not look removed.
                    eager = eager and not update.resources.ranks
                    yield update
                reads[asyncio.ensure_future(stream.next())] = stream, take
        except OSError as error:
            failing_since = failing_since or now()
            if error.errno not in PASSING_ERRORS or now() - failing_since > GIVE_UP_S:
                raise
        finally:
            discover.cancel()
            monitor.cancel()
            await asyncio.gather(*reads, return_exceptions=True)
        await asyncio.sleep(RETRY_S)
