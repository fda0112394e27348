"""Answers the requests that Flux's own schedulers send beyond RFC 27 and RFC 28.

Those schedulers store each job's R in Flux's KVS. Nothing is stored here, because the answer to
`sched.alloc` has R too. When a scheduler starts and looks R up, the jobs module is asked for it.
"""

import base64
import errno
import json
import re
from typing import NoReturn

from fluxres.client._serving import next_requests, respond
from fluxres.client.aio import AsyncClient
from fluxres.model.allocation import shares
from fluxres.model.document import Field
from fluxres.model.errors import InputError, quote
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.wire.message import NORESPONSE, Json, Message, json_payload

SERVICES = ("sched-kvs",)  # The job manager passes on what is sent to `kvs`.

_JOB_KEY = re.compile(r"job((?:\.[0-9a-f]{4}){4})\.(R|jobspec)")


class Shim:
    """Stands in for Flux's `kvs` service."""

    def __init__(self, client: AsyncClient, *, reads_graph: bool) -> None:
        self._client, self._reads_graph = client, reads_graph
        self._tree: _Tree | None = None

    async def serve(self) -> NoReturn:
        while True:
            for request in await next_requests(self._client):
                try:
                    response = request.reply(json_payload(await self._answer(request)))
                except InputError as error:
                    response = request.refuse(errno.EPROTO, f"{request.topic}: {error}")
                except OSError as error:
                    response = request.refuse(error.errno or errno.EIO, error.strerror or "")
                if not request.flags & NORESPONSE:
                    respond(self._client, [response])

    async def _answer(self, request: Message) -> Json | None:
        match request.topic:
            case "sched-kvs.commit":
                for operation in Field(request.json()).get("ops").items():
                    _parse_key(operation)
                return {"rootref": "", "rootseq": 0}
            case "sched-kvs.lookup":
                value = await self._lookup(*_parse_key(Field(request.json())))
                data = base64.b64encode(json.dumps(value).encode()).decode()
                return {"val": {"ver": 1, "type": "val", "data": data}}  # RFC 11.
        raise OSError(errno.ENOSYS, f"{request.topic} is not served: there is no KVS")

    async def _lookup(self, id_: int, name: str) -> Json:
        value: Json = (await self._client.rpc("job-manager.sched-lookup", {"id": id_}))[name]
        if name != "R" or not self._reads_graph:
            return value
        if self._tree is None:
            async with self._client.stream("resource.acquire") as responses:
                scheduling = (await anext(responses))["resources"].get("scheduling", {})
            self._tree = _Tree(scheduling.get("graph", {}))
        graph = self._tree.part(decode_r(value))
        return value | {"scheduling": {"graph": graph}} if graph["nodes"] else value


class _Tree:
    """The containment tree of a JGF graph.

    A Fluxion that has loaded a graph needs a running job's vertices, since it does not find the
    job's cores by their ids.
    """

    def __init__(self, graph: Json) -> None:
        self._vertices = {vertex["id"]: vertex for vertex in graph.get("nodes", ())}
        self._edge_to = {
            edge["target"]: edge
            for edge in graph.get("edges", ())
            if edge["metadata"]["subsystem"] == "containment"
        }
        self._leaves = {
            (about["rank"], about["type"], about["id"]): id_
            for id_, vertex in self._vertices.items()
            if (about := vertex["metadata"])["type"] in ("core", "gpu")
        }

    def part(self, grant: ResourceSet) -> Json:
        """The grant's cores and GPUs as exclusive vertices, and their ancestors as shared ones."""
        is_held: dict[str, bool] = {}
        for rank, share in shares(grant).items():
            for kind, numbers in ("core", share.cores), ("gpu", share.gpus):
                for id_ in filter(None, (self._leaves.get((rank, kind, n)) for n in numbers)):
                    is_held[id_] = True
                    while id_ in self._edge_to:
                        is_held.setdefault(id_ := self._edge_to[id_]["source"], False)
        return {
            "nodes": [
                {"id": id_, "metadata": self._vertices[id_]["metadata"] | {"exclusive": held}}
                for id_, held in is_held.items()
            ],
            "edges": [self._edge_to[id_] for id_ in is_held if id_ in self._edge_to],
        }


def _parse_key(holder: Field) -> tuple[int, str]:
    if not (found := _JOB_KEY.fullmatch(key := holder.get("key").text())):
        raise OSError(errno.ENOTSUP, f"no key {quote(key)}: this KVS is only for a scheduler's R")
    return int(found[1].replace(".", ""), 16), found[2]
