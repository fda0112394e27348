"""`drain --wait`: follows the jobs on some nodes until there is none, and tells of them."""

import asyncio
import errno

from fluxres.cli.output import tell
from fluxres.cli.resource.impact import time_left
from fluxres.client._tasks import until_one_ends
from fluxres.client.aio import AsyncClient
from fluxres.client.reconnect import GIVE_UP_S, Retry
from fluxres.model.errors import InputError, brief, count_of
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.wire.message import Json

_NAMED_JOBS = 5
_BATCH_S = 0.2


def wait_until_empty(ranks: str, hosts: str) -> None:
    try:
        asyncio.run(_through_restarts(IdSet.parse(ranks)))
    except KeyboardInterrupt:
        tell(f"no longer waiting; the drain of {brief(hosts)} stays")
        raise


async def _through_restarts(ranks: IdSet) -> None:
    retry = Retry()
    while True:
        async with retry, AsyncClient() as client:
            if int(await client.attribute("broker.restartable")):
                retry.restart_s = GIVE_UP_S
            for service in ("resource", "job-manager"):
                await client.rpc(f"{service}.ping")
            retry.reset()
            return await _wait(client, ranks)


async def _wait(client: AsyncClient, ranks: IdSet) -> None:
    """Empty counts only while the drain holds, since new jobs may start once it is lifted."""
    await until_one_ends(_while_drained(client, ranks), _until_empty(client, ranks))
    async with client.stream("resource.monitor") as monitor:  # The jobs' side may have been first.
        if (now := await monitor.next()) is None:
            raise _shut_down()
    _check_drained(now, ranks)


async def _until_empty(client: AsyncClient, ranks: IdSet) -> None:
    request, told = {"ranks": str(ranks), "rows": _NAMED_JOBS, "batch": _BATCH_S}, None
    async for news in client.stream("job-manager.watch", request):
        if not news["running"]:
            return
        if (left := (news["running"], [job["id"] for job in news["jobs"]])) != told:
            told = left
            tell(_describe(news))
    raise _shut_down()


async def _while_drained(client: AsyncClient, ranks: IdSet) -> None:
    async for change in client.stream("resource.monitor"):
        _check_drained(change, ranks)
    raise _shut_down()


def _check_drained(change: Json, ranks: IdSet) -> None:
    kept = [IdSet.parse(change["why"].get(cause, "")) for cause in ("drained", "removed")]
    changed = IdSet.parse(change["up"]) | IdSet.parse(change["down"])
    if lifted := (changed & ranks) - IdSet.union_of(kept):
        raise InputError(
            f"the drain of {name_ranks(lifted)} was lifted before the jobs had ended: "
            "see 'fluxres resource history'"
        )


def _shut_down() -> OSError:
    return OSError(errno.ENODATA, "the instance shut down before the nodes were empty")


def _describe(news: Json) -> str:
    named = [
        f"{job['id']} ({brief(job['name'], 24)} on {brief(job['nodelist'], 24)}, {time_left(job)})"
        for job in news["jobs"]
    ]
    more = f" and {rest} more" if (rest := news["running"] - len(named)) else ""
    return f"waiting for {count_of(news['running'], 'job')}: {', '.join(named)}{more}"
