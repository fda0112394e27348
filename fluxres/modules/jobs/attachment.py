"""The news of a job that a client waits on. If no client is left, the job is canceled."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from fluxres.broker.spool import Spool
from fluxres.wire.message import Json

GRACE_S = 3.0  # Time for a client to come back over a new link.


class Attachment:
    def __init__(self, on_deserted: Callable[[], None], patience_s: float) -> None:
        self.news: Spool[Json] = Spool()
        self._on_deserted, self._readers = on_deserted, 0
        self._timer = asyncio.get_running_loop().call_later(patience_s, on_deserted)

    async def read(self, after: int | None) -> AsyncGenerator[Json, None]:
        self._readers += 1
        self._timer.cancel()
        try:
            async for number, item in self.news.read(after):
                yield item | {"number": number}
        finally:
            self._readers -= 1
            if not self._readers:
                self._timer = asyncio.get_running_loop().call_later(GRACE_S, self._on_deserted)
