"""There is no KVS. This answers the one lookup that `flux top` needs, of `resource.R`.

While one of Flux's schedulers runs, other requests go on to the stand-in beside it.
"""

import base64
import errno
import json

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.wire.message import Json
from fluxres.wire.typed import Rpc

_STAND_IN = "sched-kvs"


class Lookup(Rpc[Json]):
    topic = "kvs.lookup"
    key: str
    flags: int = 0
    namespace: str = ""


class Commit(Rpc[Json]):
    topic = "kvs.commit"
    ops: list[Json]
    flags: int = 0
    namespace: str = ""


class Kvs:
    def __init__(self, context: Context) -> None:
        self._client, self._services = context.client, context.services

    @rpc(Lookup)
    async def lookup(self, lookup: Lookup, request: Request) -> Json:
        if lookup.key != "resource.R":
            return await self._pass_on("lookup", request)
        r = (await self._client.rpc("resource.status"))["R"]
        r["execution"] = {"starttime": 0.0, "expiration": 0.0} | r["execution"]
        r["execution"]["expiration"] = float(r["execution"]["expiration"])
        data = base64.b64encode(json.dumps(r).encode()).decode()
        return {"val": {"ver": 1, "type": "val", "data": data}}  # RFC 11.

    @rpc(Commit)
    async def commit(self, _: Commit, request: Request) -> Json:
        return await self._pass_on("commit", request)

    async def _pass_on(self, method: str, request: Request) -> Json:
        if _STAND_IN not in self._services:
            raise OSError(errno.ENOSYS, "fluxres has no KVS: only resource.R can be looked up")
        return await self._client.rpc(f"{_STAND_IN}.{method}", request.message.payload)
