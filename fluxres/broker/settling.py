"""Waits until a rank has killed the tasks that the job manager no longer wants."""

import asyncio
import errno
from collections.abc import Callable

from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages.exec import Settle

_RETRY_S = 0.2


async def until_settled(
    client: ModuleClient,
    rank: int,
    *,
    needs_exec: bool = True,
    may_ask: Callable[[], bool] = lambda: True,
    is_moot: Callable[[], bool] = lambda: False,
) -> None:
    """Ask the rank again and again, until it answers or the question `is_moot`.

    Without `needs_exec`, a rank that has no exec module counts as having no tasks.
    """
    while not is_moot():
        try:
            if may_ask():
                return await client.call(Settle(), rank=rank)
        except OSError as error:
            if error.errno == errno.ENOSYS and not needs_exec:
                break
        await asyncio.sleep(_RETRY_S)
    return None
