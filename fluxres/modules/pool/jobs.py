"""The job manager's claims, in bulk: a stream for each of 200,000 jobs would cost too much."""

import errno
import itertools
from collections.abc import AsyncGenerator
from functools import partial

from fluxres.broker.module import rpc, stream
from fluxres.messages.pool import FollowJobs, JobNews, JobsNews, UpdateJobs
from fluxres.model.pools import impossible, wants_of
from fluxres.modules.pool.leases import Leases, no_lease
from fluxres.modules.pool.listing import summaries
from fluxres.modules.pool.queue import Claim
from fluxres.modules.pool.state import Lease
from fluxres.modules.pool.supplies import Supplies

_NEWS_PER_RESPONSE = 500


class JobRequests:
    def __init__(self, leases: Leases, supplies: Supplies) -> None:
        self._leases, self._supplies = leases, supplies
        self._session: _Session | None = None

    @stream(FollowJobs)
    async def jobs(self, follow: FollowJobs) -> AsyncGenerator[JobsNews, None]:
        await self._supplies.wait_until_known()
        if self._session:
            self._session.close()
        session = self._session = _Session(self._leases, follow.keep)
        try:
            while True:
                yield JobsNews(session.take_news(), sent := summaries(self._leases, self._supplies))
                while not session.news and summaries(self._leases, self._supplies) == sent:
                    await self._leases.changed.wait()
        finally:
            session.close()

    @rpc(UpdateJobs)
    async def update(self, update: UpdateJobs) -> None:
        await self._supplies.wait_until_known()
        if self._session is None or not self._session.is_open:
            raise OSError(errno.EPROTO, "open the stream pool.jobs first")
        self._session.update(update)


class _Session:
    """One stream's session. A job's lease outlives it, and a job's claim does not."""

    def __init__(self, leases: Leases, keep: list[str]) -> None:
        self.news: dict[str, JobNews] = {}  # The latest, by key.
        self.is_open, self._leases, kept = True, leases, set(keep)
        for key, lease in list(leases.state.leases.items()):
            if lease.job and key not in kept:
                leases.release(key)
        for key in keep:
            if key in leases.state.leases:
                leases.listeners.pop(key, None)
                leases.listen(key, partial(self._hear, 0))
            else:
                self._hear(0, key, no_lease())

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            for claim in reversed(list(self._leases.queue.claims.values())):
                if claim.job:
                    self._leases.release(claim.key)

    def update(self, update: UpdateJobs) -> None:
        leases, hear = self._leases, self._hear
        for key in reversed(update.release):
            leases.release(key)
        for key, reason in update.lost.items():
            leases.mark_lost(key, reason)
        for want in update.want:
            leases.release(want.key)
            wants, listener = wants_of(want.pools), partial(hear, want.ticket)
            if why := impossible(wants, leases.supplies):
                listener(want.key, OSError(errno.EOVERFLOW, why))
            else:
                holder = f"job {want.job}"
                claim = Claim(want.since, want.job, want.key, wants, holder, kind=want.kind)
                leases.ask(claim, listener)
        for key in update.take:
            leases.take(key)

    def _hear(self, ticket: int, key: str, what: Lease | OSError | bool) -> None:
        if isinstance(what, bool):
            news = JobNews(key, ticket, is_offered=what)
        elif isinstance(what, Lease):
            news = JobNews(key, ticket, items=what.items, fence=what.fence)
        elif what.errno == errno.EOVERFLOW:
            news = JobNews(key, ticket, never=what.strerror or "")
        else:
            news = JobNews(key, ticket, lost=what.strerror or "")
        if self.is_open:
            self.news[key] = news
            self._leases.changed.notify()

    def take_news(self) -> list[JobNews]:
        return [self.news.pop(key) for key in list(itertools.islice(self.news, _NEWS_PER_RESPONSE))]
