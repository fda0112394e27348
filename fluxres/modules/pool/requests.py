"""The requests of those who hold leases, and of those who look at them."""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator
from typing import Any

from fluxres.broker.clock import Clock
from fluxres.broker.module import Request, rpc, stream
from fluxres.messages import pool
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.pools import MAX_TTL_S, MIN_TTL_S, Wants, decode_wants, impossible
from fluxres.modules.pool.leases import Leases, no_lease
from fluxres.modules.pool.listing import listing
from fluxres.modules.pool.queue import Claim
from fluxres.modules.pool.state import Lease
from fluxres.modules.pool.supplies import Supplies

_BATCH_S = 0.05  # A listing costs a pass over the leases.
_MAX_TEXT_CHARS = 200


class Requests:
    def __init__(self, leases: Leases, supplies: Supplies, clock: Clock) -> None:
        self._leases, self._supplies, self._clock, self._last_since = leases, supplies, clock, 0.0

    @stream(pool.Acquire)
    async def acquire(
        self, ask: pool.Acquire, request: Request
    ) -> AsyncGenerator[pool.Progress, None]:
        leases, claim = self._leases, await self._claim(ask, request.userid)
        key, inbox = claim.key, asyncio.Queue[Lease | OSError]()

        def listener(_: str, news: Lease | OSError | bool) -> None:
            assert not isinstance(news, bool), "only jobs get offers"
            inbox.put_nowait(news)

        lease = leases.state.leases.get(key)
        if lease or key in leases.queue.claims:
            counts = lease and tuple((name, len(items)) for name, items in lease.items.items())
            if (counts or leases.queue.claims[key].wants) != claim.wants:
                raise OSError(errno.EEXIST, f"the key {quote(key)} has other pools: use a new one")
            leases.listen(key, listener)
        elif ask.held:
            raise no_lease()
        else:
            self._refuse_if_impossible(claim.wants)
            leases.ask(claim, listener)
        may_be_in_use = lease is not None
        try:
            claim = leases.queue.claims.get(key, claim)
            yield pool.Progress(key, 0 if lease else leases.queue.place(claim), claim.since)
            while isinstance(news := await inbox.get(), Lease):
                may_be_in_use = True
                yield pool.Progress(key, items=news.items, fence=news.fence, ttl=news.ttl)
            raise news
        finally:
            if leases.listeners.get(key) is listener:
                del leases.listeners[key]
                if not may_be_in_use or (request.has_hung_up and not ask.detached):
                    leases.release(key)

    async def _claim(self, ask: pool.Acquire, userid: int) -> Claim:
        if not MIN_TTL_S <= ask.ttl <= MAX_TTL_S:
            raise InputError(f"a ttl of {ask.ttl:g} s: use {MIN_TTL_S:g} to {MAX_TTL_S:g}")
        key = os.urandom(8).hex() if ask.key is None else _checked(ask.key)
        holder = brief(f"user {userid}" if ask.holder is None else ask.holder, _MAX_TEXT_CHARS)
        wants = await self._wants(ask.pools)
        self._last_since = max(self._clock.time(), self._last_since + 1e-6)
        since = self._last_since if ask.since is None else ask.since
        return Claim(since, 0, key, wants, holder, ask.ttl)

    async def _wants(self, counts: dict[str, Any]) -> Wants:
        if not (wants := decode_wants(Field(counts, "pools"))):
            raise InputError('no pool is named: give pools, such as {"board": 1}')
        await self._supplies.wait_until_known()
        return wants

    def _refuse_if_impossible(self, wants: Wants) -> None:
        if why := impossible(wants, self._leases.supplies):
            is_known = dict(wants).keys() <= self._leases.supplies.keys()
            raise OSError(errno.EOVERFLOW if is_known else errno.ENOENT, why)

    @rpc(pool.Check)
    async def check(self, check: pool.Check) -> None:
        self._refuse_if_impossible(await self._wants(check.pools))

    @rpc(pool.Renew)
    def renew(self, renew: pool.Renew) -> pool.Renewed:
        return pool.Renewed(self._leases.renew(_checked(renew.key)).ttl)

    @rpc(pool.Release)
    async def release(self, release: pool.Release) -> None:
        self._leases.release(_checked(release.key), OSError(errno.ENODATA, ""))
        await self._leases.log.stored(or_failed=True)

    @rpc(pool.List, guests=True)
    async def pools(self, _: object, request: Request) -> pool.Pools:
        await self._supplies.wait_until_known()
        return listing(self._leases, self._supplies, for_owner=request.is_owner)

    @stream(pool.Watch, guests=True)
    async def watch(self, watch: pool.Watch, request: Request) -> AsyncGenerator[pool.Pools, None]:
        sent = None
        while True:
            while (pools := await self.pools(watch, request)) == sent:
                await self._leases.changed.wait()
                await asyncio.sleep(_BATCH_S)
            yield (sent := pools)


def _checked(key: str) -> str:
    if key.startswith(pool.JOB_PREFIX):
        raise InputError(f"a key such as {quote(key)} is a job's: cancel the job to end its lease")
    if not 0 < len(key) <= _MAX_TEXT_CHARS or not key.isprintable():
        raise InputError(f"bad key {quote(key)}: use 1 to {_MAX_TEXT_CHARS} printable characters")
    return key
