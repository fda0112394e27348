"""The pool module's requests. rfc/pool.md is their contract."""

import asyncio
import contextlib
import errno
import os
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.pools import MAX_TTL_S, MIN_TTL_S, TTL_S, Supply, Wants, decode_wants, impossible
from fluxres.modules.pool.desk import Desk, no_lease
from fluxres.modules.pool.jobdesk import KEY_PREFIX, JobDesk
from fluxres.modules.pool.lender import Lender
from fluxres.modules.pool.listing import for_guests, listing
from fluxres.modules.pool.queue import Claim
from fluxres.wire.message import ROLE_OWNER, Json

STORE_NAME = "pool.sqlite"

_REOPEN_S = 0.1
_BATCH_S = 0.05  # A listing costs a pass over the leases.
_MAX_TEXT_CHARS = 200


class PoolModule(Module):
    """Without pools it has no store, no timer and no stream."""

    open_to_guests = ("list", "watch")

    async def start(self) -> None:
        self._desk = Desk(os.path.join(self.broker.settings.statedir, STORE_NAME))
        self._supplies: dict[str, Supply] = {}  # As the resource module has them.
        self._lenders: dict[str, Lender] = {}
        self._jobs: JobDesk | None = None
        self._last_since = 0.0
        await self._desk.open()
        for loan in self._desk.book.loans.values():
            self._lender(loan["pool"])
        self.spawn(self._desk.run())
        self.spawn(self._follow_config())

    async def stop(self) -> None:
        is_last = self.broker.ends_instance
        await asyncio.gather(*(lender.stop(is_last) for lender in self._lenders.values()))
        await self._desk.close()

    def _lender(self, pool: str) -> Lender:
        if pool not in self._lenders:
            self._lenders[pool] = Lender(self, self._desk, pool, self._pass_supplies_on)
        return self._lenders[pool]

    async def _follow_config(self) -> None:
        while not self.broker.settings.site.pools:
            await self.broker.reconfigured.wait()
        self.spawn(self._follow_supplies())
        while True:
            await self.broker.reconfigured.wait()
            self._desk.wake()  # A provider may have changed, and no supply.

    async def _follow_supplies(self) -> None:
        while True:
            with contextlib.suppress(OSError):  # The resource module is being reloaded.
                async with self.caller.stream("resource.pools") as responses:
                    async for response in responses:
                        pools = response.json()["pools"].items()
                        self._supplies = {name: Supply.from_json(entry) for name, entry in pools}
                        self._pass_supplies_on()
            await asyncio.sleep(_REOPEN_S)

    def _pass_supplies_on(self) -> None:
        """A lent item counts once the resource module has it, which knows if it is drained."""
        supplies = {name.lower(): supply for name, supply in self._supplies.items()}
        for pool, supply in supplies.items():
            if supply.provided:
                lender, known = self._lender(pool), set(supply.items or ())
                lender.published = supply.items
                supplies[pool] = supply._replace(items=tuple(i for i in lender.items if i in known))
        self._desk.set_supplies(supplies)

    async def _informed(self) -> None:
        while self._supplies.keys() != self.broker.settings.site.pools.keys():
            await self._desk.changed.wait()

    async def _wants(self, request: Request) -> Wants:
        if not (wants := decode_wants(Field(request.get("pools", dict), "pools"))):
            raise InputError('no pool is named: give pools, such as {"board": 1}')
        await self._informed()
        return wants

    @rpc("check")
    async def check(self, request: Request) -> None:
        """Refuses what could never be granted."""
        self._refuse_if_impossible(await self._wants(request))

    def _refuse_if_impossible(self, wants: Wants) -> None:
        if why := impossible(wants, self._desk.supplies):
            is_known = dict(wants).keys() <= self._desk.supplies.keys()
            raise OSError(errno.EOVERFLOW if is_known else errno.ENOENT, why)

    async def _claim(self, request: Request) -> Claim:
        if not MIN_TTL_S <= (ttl_s := request.get("ttl", float, TTL_S)) <= MAX_TTL_S:
            raise InputError(f"a ttl of {ttl_s:g} s: use {MIN_TTL_S:g} to {MAX_TTL_S:g}")
        key = _checked(request.get("key", str, os.urandom(8).hex()))
        holder = brief(request.get("holder", str, f"user {request.userid}"), _MAX_TEXT_CHARS)
        wants = await self._wants(request)
        self._last_since = max(time.time(), self._last_since + 1e-6)
        return Claim(request.get("since", float, self._last_since), 0, key, wants, holder, ttl_s)

    @stream("acquire")
    async def acquire(self, request: Request) -> AsyncGenerator[Json, None]:
        desk, claim, inbox = self._desk, await self._claim(request), asyncio.Queue[Json | OSError]()
        key, is_detached = claim.key, request.get("detached", bool, False)

        def listener(_: str, news: Json | OSError) -> None:
            inbox.put_nowait(news)

        lease = desk.book.leases.get(key)
        if lease or key in desk.queue.claims:
            counts = lease and tuple((pool, len(items)) for pool, items in lease["items"].items())
            if (counts or desk.queue.claims[key].wants) != claim.wants:
                raise OSError(errno.EEXIST, f"the key {quote(key)} has other pools: use a new one")
            desk.listen(key, listener)
        elif request.get("held", bool, False):
            raise no_lease()
        else:
            self._refuse_if_impossible(claim.wants)
            desk.ask(claim, listener)
        may_be_in_use = lease is not None
        try:
            claim = desk.queue.claims.get(key, claim)
            place = 0 if lease else desk.queue.place(claim)
            yield {"key": key, "place": place, "since": claim.since}
            while not isinstance(news := await inbox.get(), OSError):
                may_be_in_use = True
                yield {name: news[name] for name in ("key", "items", "fence", "ttl")}
            raise news
        finally:
            if desk.listeners.get(key) is listener:
                del desk.listeners[key]
                if not may_be_in_use or (request.has_hung_up and not is_detached):
                    desk.release(key)

    @rpc("renew")
    def renew(self, request: Request) -> Json:
        return {"ttl": self._desk.renew(_checked(request.get("key", str)))["ttl"]}

    @rpc("release")
    async def release(self, request: Request) -> None:
        self._desk.release(_checked(request.get("key", str)), OSError(errno.ENODATA, ""))
        await self._desk.log.stored(or_failed=True)

    @rpc("list")
    async def rows(self, request: Request) -> Json:
        await self._informed()
        errors = {pool: lender.error for pool, lender in self._lenders.items()}
        pools = listing(self._desk, self._supplies, errors)
        return pools if request.message.rolemask & ROLE_OWNER else for_guests(pools)

    @stream("watch")
    async def watch(self, request: Request) -> AsyncGenerator[Json, None]:
        sent = None
        while True:
            while (now := await self.rows(request)) == sent:
                await self._desk.changed.wait()
                await asyncio.sleep(_BATCH_S)
            yield (sent := now)

    @stream("jobs")
    async def jobs(self, request: Request) -> AsyncGenerator[Json, None]:
        """For the jobs module, as is `jobs-update`."""
        running = [id_.count() for id_ in Field(request.payload).get("running").items()]
        await self._informed()
        if self._jobs:
            self._jobs.close()
        self._jobs = JobDesk(self._desk, running)
        async with aclosing(self._jobs.news()) as responses:
            async for response in responses:
                yield response

    @rpc("jobs-update")
    async def update_jobs(self, request: Request) -> None:
        if self._jobs is None:
            raise OSError(errno.EPROTO, "open the stream pool.jobs first")
        await self._informed()
        self._jobs.update(Field(request.payload))


def _checked(key: str) -> str:
    if key.startswith(KEY_PREFIX):
        raise InputError(f"a key such as {quote(key)} is a job's: cancel the job to end its lease")
    if not 0 < len(key) <= _MAX_TEXT_CHARS or not key.isprintable():
        raise InputError(f"bad key {quote(key)}: use 1 to {_MAX_TEXT_CHARS} printable characters")
    return key
