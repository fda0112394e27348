"""Who uses which item of a pool, and the outside service that lends one pool's items."""

import asyncio
import contextlib
import errno
import math
from collections.abc import Callable
from typing import NamedTuple

from fluxres.modules.pool.provider import Answer
from tests.simulation.local import Client

HELD_TWICE = "no item is held twice"
CONFIG = [
    'pools.board.items=["a", "b"]',
    "pools.licence.size=1",
    "pools.rig.size=2",
    'pools.rig.provider={acquire="-", setup="-", renew="-", release="-", linger="2s", retry="2s"}',
]
WANTS = [{"board": 1}, {"board": 2}, {"licence": 1}, {"rig": 1}, {"board": 1, "licence": 1}]


class Use(NamedTuple):
    who: str
    items: set[tuple[str, str]]
    fence: int
    goes_on: Callable[[], bool]


class Uses:
    def __init__(self, world):
        self._world, self._all = world, []

    def on_task_start(self, task):
        prefix = "FLUXRES_POOL_"
        pools = {k.removeprefix(prefix).lower(): v for k, v in task.env.items() if prefix in k}

        def goes_on():
            return task.status is None

        if pools:
            items = {name: text.split(",") for name, text in pools.items()}
            self.begin(
                f"{task.job}/{task.attempt}", items, int(task.env["FLUXRES_LEASE_FENCE"]), goes_on
            )

    def begin(self, who, items, fence, goes_on):
        use = Use(who, {(pool, item) for pool in items for item in items[pool]}, fence, goes_on)
        self._world.note(who, f"uses {items}, with fence {fence}")
        for other in self._all if goes_on() else ():
            if other.who != who and (shared := sorted(other.items & use.items)):
                if other.goes_on():
                    self._world.fail(HELD_TWICE, f"{who} and {other.who} share {shared}")
                elif other.fence >= fence:
                    self._world.fail(HELD_TWICE, f"{who} has no higher fence than {other.who} had")
        self._all.append(use)


class Holder:
    """Keeps to rfc/pool.md. It may die without a word, and then its lease must lapse."""

    def __init__(self, world, node, uses, name):
        self._world, self._node, self._uses, self._name = world, node, uses, name
        self._safe_until = self._done_at = math.inf

    async def run(self):
        random = self._world.random
        request = {"key": self._name, "pools": random.choice(WANTS), "ttl": random.choice([2, 10])}
        while self._goes_on():
            try:
                async with Client(self._node) as client:
                    await self._hold(client, request)
                break
            except OSError as error:
                passing = (errno.ENOSYS, errno.EHOSTUNREACH, errno.ECONNRESET, errno.ECONNREFUSED)
                if error.errno not in passing:
                    break
            await asyncio.sleep(0.5)
        self._done_at = 0
        if random.random() < 0.7:
            with contextlib.suppress(OSError):
                async with Client(self._node) as client:
                    await client.rpc("pool.release", {"key": self._name})

    def _goes_on(self):
        return self._world.now < min(self._safe_until, self._done_at)

    async def _hold(self, client, request):
        world, responses = self._world, client.stream("pool.acquire", request)
        request["since"] = (await anext(responses))["since"]
        lease = await anext(responses)
        while self._goes_on():
            sent_at = world.now
            await client.rpc("pool.renew", {"key": self._name})
            if self._goes_on():
                self._safe_until = sent_at + request["ttl"]
            if not request.get("held"):
                request["held"], self._done_at = True, world.now + world.span(0.3, 8.0)
                self._uses.begin(self._name, lease["items"], lease["fence"], self._goes_on)
            await asyncio.sleep(request["ttl"] / 4)


class Lab:
    """It never takes a claim back by itself, so a leak stays to be seen."""

    def __init__(self, world):
        self._world, self.claims = world, {}
        self.outages, self.may_lose = 0, False

    async def call(self, provider, action, pool, loan):
        claim = loan.claim
        await asyncio.sleep(self._world.span(0.005, 2.0 if action == "setup" else 0.2))
        answer = self._serve(action, claim)
        await asyncio.sleep(3.0 if self.outages else 0.005)
        return Answer(f"{action} timed out") if self.outages else answer

    def _serve(self, action, claim):
        free = [item for item in ("x", "y") if item not in self.claims.values()]
        if action == "acquire":
            has_one = free or claim in self.claims
            return Answer(line=self.claims.setdefault(claim, *free[:1]) if has_one else "")
        if claim not in self.claims:
            return Answer(f"{action}: no such claim", is_gone=True)
        if action == "release":
            del self.claims[claim]
        return Answer()
