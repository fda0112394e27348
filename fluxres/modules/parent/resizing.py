"""A child instance asks its parent for more nodes, and gives back those that it does not need.

More nodes are a further job of the parent, which this module holds. If the instance dies, the
parent cancels that job, as it does any allocation whose holder is gone.
"""

import asyncio
import contextlib
import errno
import json
import os
import sys
from typing import NoReturn

from fluxres.broker.context import Context
from fluxres.broker.module import rpc
from fluxres.messages.nesting import Extend, Grow, Resized, Shrink
from fluxres.messages.resource import Remove
from fluxres.model.errors import InputError, brief, describe
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import decode_jobspec
from fluxres.model.nodes import Nodes
from fluxres.model.rformat import decode_r
from fluxres.modules.parent.grants import Grant, Grants
from fluxres.modules.parent.link import ParentLink
from fluxres.wire.message import Json

INVITATION = "FLUXRES_INVITATION"  # The variable that tells a new broker where to attach.

_BROKER = [sys.executable, "-P", "-m", "fluxres.cli.batch.spread"]
_JOIN_TIMEOUT_S = 60.0
_LEAVE_TIMEOUT_S = 5.0  # After that, the parent ends the brokers.
_LAST_WORDS_S = 0.5
_POLL_S = 0.02


class NotNested:
    @rpc(Grow)
    def grow(self, _: Grow) -> Resized:
        self._refuse()

    @rpc(Shrink)
    def shrink(self, _: Shrink) -> Resized:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InputError("this instance has no parent: run this in a batch job or an allocation")


class Resizing:
    def __init__(self, context: Context, link: ParentLink, grants: Grants) -> None:
        self._context, self._link, self._grants = context, link, grants
        self._is_closed = False

    async def close(self) -> None:
        """The instance ends, and so do its further jobs, as completed."""
        self._is_closed = True
        releases = [
            self._link.rpc_once("job-manager.release", {"id": j}) for j in self._grants.later
        ]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS_S):
                await asyncio.gather(*releases, return_exceptions=True)

    @rpc(Grow)
    async def grow(self, grow: Grow) -> Resized:
        if self._context.config.site.simulate:
            raise InputError("a simulated instance cannot grow")
        invitation = await self._context.client.rpc("overlay.invite")
        request = {"jobspec": await self._like_own_job(grow.jobspec), "mode": "held"}
        joined = asyncio.get_running_loop().create_future()
        task = self._context.spawn(self._hold(request, invitation, joined), vital=False)
        try:
            result: Resized = await joined
        except asyncio.CancelledError:
            task.cancel()
            raise
        return result

    async def _like_own_job(self, jobspec: Json) -> Json:
        """Unless it says otherwise, it is in the same queue and bank, and lasts as long."""
        decode_jobspec(jobspec)
        own = await self._link.rpc("job-manager.lookup", {"id": self._grants.own.job})
        ours, system = own["jobspec"]["attributes"]["system"], jobspec["attributes"]["system"]
        inherited = {key: ours[key] for key in ("queue", "bank", "project") if key in ours}
        if not system.get("duration") and (expiration := own["row"]["expiration"]):
            system["duration"] = max(expiration - self._context.clock.time(), 1.0)
        system.setdefault("job", {}).setdefault("name", f"grow-{self._grants.own.job}")
        return jobspec | {"attributes": jobspec["attributes"] | {"system": inherited | system}}

    async def _hold(self, request: Json, invitation: Json, joined: asyncio.Future[Resized]) -> None:
        """From the job's submission to its end. Then its nodes leave, whatever runs there."""
        job, why, joining = 0, "the parent instance shut down", None
        try:
            job = (await self._link.rpc_once("job-manager.submit", request))["id"]
            attach = {"id": job, "after": 0, "output": False}
            responses = self._link.responses("job-manager.attach", attach)
            async with contextlib.aclosing(responses):
                async for news in responses:
                    if end := news.get("ending") or news.get("finish"):
                        why = f"the parent's job {job} ended: {end['reason'] or end['state']}"
                        break
                    if "R" in news and joining is None:
                        work = self._take_in(job, news["R"], invitation, joined)
                        joining = self._context.spawn(work, vital=False)
        except OSError as error:
            why = describe(error)
        finally:
            if joining:
                joining.cancel()
            if not joined.done():
                joined.set_exception(OSError(errno.ECANCELED, why))
            if job and not self._is_closed:
                self._context.spawn(self._let_go(job), vital=False)

    async def _take_in(
        self, job: int, r: Json, invitation: Json, joined: asyncio.Future[Resized]
    ) -> None:
        context = self._context
        try:
            added = await context.client.call(Extend(r))
            self._grants.later[job] = Grant(job, decode_r(r).ranks, added.ranks.first)
            facts = [invitation["endpoint"], invitation["keys"], str(context.tree.hosts)]
            facts += [invitation["config"], context.config.settings.level, added.ranks.first]
            environment = os.environ | {INVITATION: json.dumps(facts)}
            launch = {"id": job, "command": _BROKER, "environment": environment}
            await self._link.rpc_once("job-manager.launch", launch)
            async with asyncio.timeout(_JOIN_TIMEOUT_S):
                while not added.ranks <= context.tree.online:
                    await asyncio.sleep(_POLL_S)
            await context.client.rpc("resource.sync")
        except OSError as error:
            cause = error.strerror or f"their brokers did not join in {_JOIN_TIMEOUT_S:g} s"
            if not joined.done():
                joined.set_exception(OSError(errno.EIO, f"cannot take the new nodes in: {cause}"))
            await self._let_go(job)
        else:
            if not joined.done():
                joined.set_result(added)

    async def _let_go(self, job: int) -> None:
        if (grant := self._grants.later.pop(job, None)) and (
            left := grant.inner - self._grants.gone
        ):
            self._grants.gone |= left
            with contextlib.suppress(OSError):
                await self._context.client.call(Remove(str(left), force=True))
        try:
            await self._link.rpc("job-manager.release", {"id": job})
        except OSError:  # It is still queued, or is over already.
            with contextlib.suppress(OSError):
                await self._link.rpc("job-manager.cancel", {"ids": [job]})

    @rpc(Shrink)
    async def shrink(self, shrink: Shrink) -> Resized:
        nodes, grants = Nodes.numbered(self._context.tree.hosts), self._grants
        if not (ranks := nodes.resolve(shrink.targets) - grants.gone):
            raise InputError(f"{brief(shrink.targets)} was given back already")
        self._check_may_leave(nodes, ranks)
        # Once nodes are removed, the parent must get them, even if the sender hangs up.
        work = self._context.spawn(self._give_back(ranks, shrink.force), vital=False)
        if error := await asyncio.shield(work):
            raise error
        return Resized(ranks, nodes.hosts_of(ranks))

    def _check_may_leave(self, nodes: Nodes, ranks: IdSet) -> None:
        """The shells of a job link to the one on its first node, so that one goes last."""
        if kept := ranks & IdSet([0, self._grants.own.first]):
            raise InputError(f"{nodes.hosts_of(kept)} is first in this instance: name other nodes")
        for grant in self._grants.later.values():
            if grant.first in ranks and (rest := grant.inner - self._grants.gone - ranks):
                raise InputError(
                    f"{nodes.host_of(grant.first)} came first with {brief(nodes.hosts_of(rest))}: "
                    "give those back too, or before it"
                )

    async def _give_back(self, ranks: IdSet, force: bool) -> OSError | None:
        context, grants = self._context, list(self._grants)
        try:
            await context.client.call(Remove(str(ranks), force=force))
            self._grants.gone |= ranks
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LEAVE_TIMEOUT_S):
                    while not ranks.isdisjoint(context.tree.online):
                        await asyncio.sleep(_POLL_S)
            for grant in grants:
                if grant.first in ranks:
                    await self._let_go(grant.job)
                elif outer := grant.outward(ranks):
                    request = {"id": grant.job, "ranks": str(outer)}
                    await self._link.rpc("job-manager.give-back", request)
        except OSError as error:
            return error
        return None
