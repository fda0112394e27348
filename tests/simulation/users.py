"""Admins, submitters and subscribers, each a real client of a random rank's broker."""

import asyncio
import contextlib
import signal

from fluxres.client import watch_resources
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from fluxres.model.pools import wants_of
from tests.simulation.attached import Attached
from tests.simulation.leases import WANTS, Holder
from tests.simulation.local import Client
from tests.simulation.machine import CORES


class Users:
    def __init__(self, cluster, history):
        self._cluster, self._history = cluster, history
        self._world, self._random = cluster.world, cluster.world.random

    async def run(self, window_s, *, only_submit=False):
        for node in self._random.sample(self._cluster.nodes, 2):
            self._world.outside.spawn(self._subscribe(node))
        acts = [self._submit] * 6 + [self._order] * 3 + [self._cancel, self._signal]
        acts += [self._hold, self._hold, self._resize] * self._cluster.has_pools
        acts += [self._submit] * 20 * self._cluster.is_sweep
        acts = [self._submit] if only_submit else acts
        for number in range(self._random.randint(6, 14) + 15 * self._cluster.is_sweep):
            act = self._act(self._random.choice(acts), number, self._random.uniform(0, window_s))
            self._history.requests.append(self._world.outside.spawn(act))
        await asyncio.sleep(window_s)

    async def _subscribe(self, node):
        while True:
            self._history.views[node.rank] = None
            with contextlib.suppress(OSError):
                async with Client(node) as client:
                    async for update in watch_resources(client):
                        self._history.on_view(node.rank, update)
            await asyncio.sleep(1)

    async def _act(self, act, number, delay_s):
        await asyncio.sleep(delay_s)
        node = self._random.choice(self._cluster.nodes)

        async def ask(text, topic, payload):
            self._world.note(f"user {number}", f"on rank {node.rank}: {text}")
            reply = await client.rpc(topic, payload)
            self._world.note(
                f"user {number}", f"acknowledged: {reply.get('id') or reply.get('seq', '')}"
            )
            return reply

        try:
            async with Client(node) as client:
                await act(ask, number, client)
        except OSError as error:
            self._world.note(f"user {number}", f"failed: {error.strerror}")

    async def _order(self, ask, number, client):
        verb = self._random.choice(["drain", "drain", "down", "undrain", "undrain"])
        ranks = IdSet(self._random.choices(range(len(self._cluster.nodes)), k=2))
        order = {"targets": str(ranks), "reason": f"order {number}", "mode": "overwrite"}
        if verb == "down":
            self._history.endangered.update(ranks)
        reply = await ask(f"{verb} {ranks}", f"resource.{verb}", order)
        self._history.on_order(reply["seq"], order["reason"])

    async def _submit(self, ask, number, client):
        random, name = self._random, f"job-{number}"
        nodes = random.choice([0, 0, 1, 2, 3])
        demand = Demand(nodes or random.randint(1, 3), random.randint(1, CORES), nodes=nodes)
        seconds, status = self._world.span(0.3, 12.0), random.choice("0003")
        seconds /= 10 if self._cluster.is_sweep else 1
        line_bytes = "200000" if random.random() < 0.02 else "0"
        command = name, f"{seconds:.3f}", status, random.choice(["die", "ignore"]), line_bytes
        spec = Jobspec(demand, command, demand.slots, random.choice([0, 0, 0, 5]), "/")
        if self._cluster.has_pools and random.random() < 0.7:
            spec = spec._replace(pools=wants_of(random.choice(WANTS).items()))
        spec = spec._replace(requeue=random.choice([0, 0, 1]), retry=random.choice([0, 0, 0, 1]))
        if self._cluster.is_sweep:
            demand = Demand(2, CORES)
            spec = spec._replace(demand=demand, tasks=2, duration_s=0, pools=())
        self._history.may_repeat[name] = spec.requeue + spec.retry
        request = {"jobspec": encode_jobspec(spec)}
        if is_attached := random.random() < 0.4:
            request |= {"mode": "attached", "stdin": True}
        text = f"submit {name}: {demand.slots} x {demand.cores} cores for {seconds:.3f} s"
        id_ = (await ask(text, "job-manager.submit", request))["id"]
        self._history.on_submit(id_, name)
        if is_attached:
            command = Attached(client.node, self._history, id_, name)
            await command.follow(through_rank_0=random.random() < 0.5)
        elif random.random() < 0.5:
            async for page in client.stream("job-manager.wait", {"id": id_}):
                self._history.on_end(page["jobs"][0])

    async def _hold(self, ask, number, client):
        node = self._random.choice(self._cluster.nodes)
        await Holder(self._world, node, self._history.uses, f"user {number}").run()

    async def _resize(self, ask, number, client):
        order = {
            "pool": self._random.choice(["licence", "rig"]),
            "size": self._random.randint(1, 3),
        }
        await ask(f"resize {order}", "resource.supply", order)

    async def _signal(self, ask, number, client):
        if self._history.jobs:
            id_, name = self._random.choice(list(self._history.jobs.items()))
            self._history.signals[name] += 1
            request = {"id": id_, "signum": signal.SIGUSR1, "or_cancel": False}
            await ask(f"signal {name}", "job-manager.kill", request)

    async def _cancel(self, ask, number, client):
        if self._history.jobs:
            id_ = self._random.choice(list(self._history.jobs))
            self._history.unwanted.add(id_)
            await ask(f"cancel {self._history.jobs[id_]}", "job-manager.cancel", {"ids": [id_]})
            self._history.on_cancel(id_)
