"""The jobs module's claims, in bulk: a stream for each of 200,000 jobs would cost too much."""

import errno
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.module import Request, rpc, stream
from fluxres.model.document import Field
from fluxres.model.pools import decode_wants, impossible
from fluxres.modules.pool.leases import Leases, no_lease
from fluxres.modules.pool.queue import Claim
from fluxres.modules.pool.state import Lease
from fluxres.modules.pool.supplies import Supplies
from fluxres.wire.message import Json

KEY_PREFIX = "job-"

_NEWS_PER_RESPONSE = 500


class JobRequests:
    def __init__(self, leases: Leases, supplies: Supplies) -> None:
        self._leases, self._supplies = leases, supplies
        self._session: _Session | None = None

    @stream("jobs")
    async def jobs(self, request: Request) -> AsyncGenerator[Json, None]:
        running = [id_.count() for id_ in Field(request.payload).get("running").items()]
        await self._supplies.wait_until_known()
        if self._session:
            self._session.close()
        self._session = _Session(self._leases, running)
        async with aclosing(self._session.news()) as responses:
            async for response in responses:
                yield response

    @rpc("jobs-update")
    async def update(self, request: Request) -> None:
        if self._session is None:
            raise OSError(errno.EPROTO, "open the stream pool.jobs first")
        await self._supplies.wait_until_known()
        self._session.update(Field(request.payload))


class _Session:
    """One stream's session. A job's lease outlives it, and a job's claim does not."""

    def __init__(self, leases: Leases, running: list[int]) -> None:
        """Only the `running` jobs keep their leases. Their news has the ticket 0."""
        self._leases, self._changed = leases, Changed()
        self._news: dict[str, Json] = {}  # The latest, by key.
        self._is_open, kept = True, set(map(_key, running))
        for key, lease in list(leases.state.leases.items()):
            if lease.job and key not in kept:
                leases.release(key)
        for key in map(_key, running):
            if key in leases.state.leases:
                leases.listen(key, partial(self._hear, 0))
            else:
                self._hear(0, key, no_lease())

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            for claim in reversed(list(self._leases.queue.claims.values())):
                if claim.job:
                    self._leases.release(claim.key)

    def update(self, request: Field) -> None:
        """A ticket comes back with the news, to tell it from that of a job's earlier claim."""
        for id_ in map(Field.count, reversed(list(request.get("release").items()))):
            self._leases.release(_key(id_))
        for group in request.get("want").items():
            wants, since = decode_wants(group.get("pools")), group.get("since").number()
            listener = partial(self._hear, group.get("ticket").count())
            why = impossible(wants, self._leases.supplies)
            for id_ in map(Field.count, group.get("ids").items()):
                self._leases.release(key := _key(id_))
                if why:
                    listener(key, OSError(errno.EOVERFLOW, why))
                else:
                    self._leases.ask(Claim(since, id_, key, wants, f"job {id_}"), listener)

    def _hear(self, ticket: int, key: str, news: Lease | OSError) -> None:
        entry: Json = {"id": int(key.removeprefix(KEY_PREFIX)), "ticket": ticket}
        if isinstance(news, OSError):
            entry["never" if news.errno == errno.EOVERFLOW else "lost"] = news.strerror
        else:
            entry["lease"] = {"items": news.items, "fence": news.fence}
        if self._is_open:
            self._news[key] = entry
            self._changed.notify()

    async def news(self) -> AsyncGenerator[Json, None]:
        """The first response comes at once."""
        try:
            while True:
                keys = list(itertools.islice(self._news, _NEWS_PER_RESPONSE))
                yield {"jobs": [self._news.pop(key) for key in keys]}
                while not self._news:
                    await self._changed.wait()
        finally:
            self.close()


def _key(id_: int) -> str:
    return f"{KEY_PREFIX}{id_}"
