"""What goes wrong. Each fault is a coroutine that does the harm, waits, and mends it."""

import asyncio
import contextlib
import errno
import itertools

from fluxres.messages.roll import Roll, Work
from tests.simulation.cluster import REATTACH_S
from tests.simulation.local import Client

_REJOIN_S = 2.0


class Faults:
    KINDS = (
        "delay",
        "stall",
        "reset",
        "partition",
        "pause",
        "kill",
        "kill_rank_0",
        "kill_shell",
        "cut_power",
        "restart_in_turn",
        "roll",
        "stop",
        "reload",
        "fail_disk",
        "slow_disk",
        "kill_scheduler",
        "confuse_scheduler",
    )

    def __init__(self, cluster, history):
        self._cluster, self._history, self._network = cluster, history, cluster.network
        self._world, self._random = cluster.world, cluster.world.random
        self._absent_s, self._has_rolled = 0.0, False

    async def run(self, window_s):
        """A schedule has only some kinds, so that rare pairs of faults meet often."""
        kinds = self.KINDS + ("hang_lab", "restart_lab", "reload_pool") * self._cluster.has_pools
        kinds = self._random.sample(kinds, self._random.randint(1, 4))

        async def one():
            await asyncio.sleep(self._random.uniform(0, window_s))
            if self._random.random() < 0.5:
                await self._near_a_commit()
            await getattr(self, self._random.choice(kinds))()

        await asyncio.gather(*(one() for _ in range(self._random.randint(2, 6))))

    async def _near_a_commit(self):
        """That is when replies and orders to start tasks are on their way."""
        began = asyncio.Event()
        self._cluster.disk.at_next_commit.append(began.set)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(began.wait(), 2)
            await asyncio.sleep(self._world.span(0.0002, 0.03))

    async def _last(self, text, longest_s=15.0, *, parts_brokers=False):
        """A few outlast the time that orphans, shells and recovered jobs are given."""
        seconds = self._world.span(0.2, longest_s)
        seconds = self._random.uniform(28, 45) if self._random.random() < 0.02 else seconds
        if parts_brokers:
            self._note_absence(seconds)
        self._world.note("FAULT", f"{text}, for {seconds:.3f} s")
        await asyncio.sleep(seconds)

    def _running_node(self):
        return self._pick([node for node in self._cluster.nodes if node.is_running])

    def _connection(self):
        return self._pick([c for c in self._network.connections if not c.dealer.is_closed])

    def _pick(self, choices):
        return self._random.choice(choices) if choices else None

    def _note_absence(self, seconds):
        """No job may fail for want of a broker, unless such faults add up to a long time."""
        self._absent_s += seconds + _REJOIN_S
        if self._absent_s > REATTACH_S:
            self._history.endangered.update(range(len(self._cluster.nodes)))

    async def delay(self):
        self._network.slowest_s = self._world.span(0.05, 2.0)
        await self._last(f"packets take up to {self._network.slowest_s:.3f} s", parts_brokers=True)
        self._network.slowest_s = 0.002

    async def stall(self):
        if connection := self._connection():
            connection.stalls += 1
            await self._last(f"{connection} loses every packet", 25.0, parts_brokers=True)
            connection.stalls -= 1
            self._network.retransmit()

    async def reset(self):
        if connection := self._connection():
            self._world.note("FAULT", f"{connection} breaks")
            connection.reset()

    async def partition(self):
        ranks = range(1, len(self._cluster.nodes))
        side = set(self._random.sample(ranks, self._random.randint(1, len(ranks))))
        self._network.partitions.append(side)
        await self._last(
            f"ranks {sorted(side)} are cut off from the rest", 25.0, parts_brokers=True
        )
        self._network.partitions.remove(side)
        self._network.retransmit()

    async def pause(self):
        if node := self._running_node():
            (process := node.process).pause()
            await self._last(f"rank {node.rank} is paused", 25.0, parts_brokers=True)
            process.resume()

    async def kill(self, node=None):
        if (node := node or self._running_node()) and node.is_running:
            self._world.outside.call_soon(node.process.kill)
            await self._last(f"rank {node.rank} is killed", 8.0, parts_brokers=True)
            node.start()

    async def kill_rank_0(self):
        await self.kill(self._cluster.nodes[0])

    async def kill_shell(self):
        if shell := self._pick([s for node in self._cluster.nodes for s in node.shells.values()]):
            self._world.note("FAULT", f"a shell of rank {shell.node.rank} is killed")
            self._history.endangered.add(shell.node.rank)
            shell.kill(self._world.span(0.001, 2.0))

    async def cut_power(self):
        """Its clock comes back different."""
        if node := self._running_node():
            self._history.endangered.add(node.rank)
            node.cut_power()
            node.clock.error_s = self._random.uniform(-60, 60)
            await self._last(f"rank {node.rank} loses power", 8.0, parts_brokers=True)
            self._note_absence(10.0)  # Its neighbours take this long to give up their old links.
            node.start()

    async def stop(self, node=None):
        if (node := node or self._running_node()) and (broker := node.broker):
            self._world.note("FAULT", f"rank {node.rank} gets SIGTERM")
            node.process.call_soon(lambda: broker.stop(whole_tree=False))
            began = self._world.now
            while node.broker is broker:
                await asyncio.sleep(0.5)
                node.start()
            self._note_absence(self._world.now - began)

    async def restart_in_turn(self):
        """An upgrade."""
        for node in self._cluster.nodes:
            await self.stop(node)
            await asyncio.sleep(self._world.span(0.01, 2.0))

    async def roll(self):
        """It goes on by itself, through the other faults and beyond them."""
        if self._has_rolled:
            return
        self._has_rolled, size = True, len(self._cluster.nodes)
        work = Work(["upgrade"], restarts=self._random.random() < 0.5, timeout=100)
        self._world.note("FAULT", f"a roll begins, with restarts={work.restarts}")
        self._note_absence(2.0 * work.restarts)
        with contextlib.suppress(OSError):
            async with Client(self._cluster.nodes[0]) as client:
                await client.call(Roll(f"0-{size - 1}", work, max="2"))

    async def reload(self):
        node, name = self._random.choice(self._cluster.nodes), "exec"
        if self._random.random() < 0.75:
            node, name = self._cluster.nodes[0], self._random.choice(["resource", "jobs"])
        else:
            self._history.endangered.add(node.rank)
        await self._reload(node, name)

    async def reload_pool(self):
        await self._reload(self._cluster.nodes[0], "pool")

    async def _reload(self, node, name):
        self._world.note("FAULT", f"rank {node.rank} reloads {name}")
        for topic in itertools.chain(["module.reload"], itertools.repeat("module.load")):
            try:
                async with Client(node) as client:
                    await client.rpc(topic, {"name": name, "force": True})
                return
            except OSError as error:
                if error.errno != errno.EIO:  # It does not load while the disk fails.
                    return
            await asyncio.sleep(1)

    async def fail_disk(self):
        self._cluster.disk.failures += 1
        await self._last("the disk fails", 8.0)
        self._cluster.disk.failures -= 1

    async def slow_disk(self):
        self._cluster.disk.slowest_s = self._world.span(0.5, 8.0)
        await self._last(f"commits take up to {self._cluster.disk.slowest_s:.3f} s")
        self._cluster.disk.slowest_s = 0.02

    async def hang_lab(self):
        self._cluster.lab.outages += 1
        await self._last("the lab's answers are lost")
        self._cluster.lab.outages -= 1

    async def restart_lab(self):
        self._world.note("FAULT", "the lab forgets its claims")
        self._cluster.lab.claims, self._cluster.lab.may_lose = {}, True

    async def kill_scheduler(self):
        if self._cluster.scheduler:
            self._world.note("FAULT", "the scheduler is killed")
            self._cluster.scheduler.die()

    async def confuse_scheduler(self):
        if self._cluster.scheduler:
            self._world.note("FAULT", "the scheduler forgets which cores are busy")
            self._cluster.scheduler.forget()
