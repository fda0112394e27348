"""A scheduler whose every message a test writes."""

import asyncio

from fluxres.client._serving import next_requests, respond
from fluxres.wire.message import json_payload

SUCCESS, ANNOTATE, DENY, CANCEL = range(4)


def r_of(core):
    execution = {"R_lite": [{"rank": "0", "children": {"core": core}}], "nodelist": ["n0"]}
    return {"version": 1, "execution": execution}


class Scheduler:
    def __init__(self, client):
        self._client, self._unread = client, []

    async def shake_hands(self, **ready):
        running = [job async for job in self._client.stream("job-manager.sched-hello")]
        ready = {"mode": "unlimited", "name": "raw"} | ready
        return running, await self._client.rpc("job-manager.sched-ready", ready)

    async def next(self):
        self._unread = self._unread or list(await asyncio.wait_for(next_requests(self._client), 60))
        return self._unread.pop(0)

    async def expect(self, topic, id_):
        request = await self.next()
        assert (request.topic, request.json()["id"]) == (topic, id_)
        return request

    async def answer(self, request, kind, **more):
        payload = {"id": request.json()["id"], "type": kind} | more
        await self.send(request.reply(json_payload(payload)))

    async def send(self, response):
        respond(self._client, [response])
        await self._client.attribute("rank")  # The broker has read the response by then.
