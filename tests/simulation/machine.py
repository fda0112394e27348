"""What a node's broker and modules are given in place of the real machine."""

import asyncio
import contextlib

from fluxres.broker.clock import Clock
from fluxres.messages.exec import Devices
from fluxres.model.idset import IdSet
from fluxres.model.shape import Shape
from fluxres.topology.probe import Topology
from tests.simulation.local import Server
from tests.simulation.network import Adapter

CORES = 2

_EPOCH_S = 1_800_000_000


class NodeClock(Clock):
    def __init__(self, world):
        self._world, self.error_s = world, world.random.uniform(-5, 5)

    def time(self):
        return _EPOCH_S + self._world.now + self.error_s

    def monotonic(self):
        return self._world.now


class Machine:
    """Serves as the `Machine` of both the broker and the resource module."""

    def __init__(self, world, network, rank):
        self.clock, self.server = NodeClock(world), None
        self._world, self._network, self._rank = world, network, rank

    def network(self, endpoints):
        return Adapter(self._network, self._rank)

    async def listen(self, path, accept):
        self.server = Server(accept)
        return self.server

    def lock(self, statedir):
        return contextlib.nullcontext()

    def capture_logs(self, handler):
        """They go to the schedule's trace."""

    def hostname(self):
        return f"n{self._rank}"

    def input_key(self, path):
        return self.hostname()

    async def probe(self, path, hwloc):
        await asyncio.sleep(self._world.span(0.01, 0.5))
        return Topology(Shape(IdSet.below(CORES)), 2**30, "<topology/>")

    async def ask_hwloc(self, site, path):
        await asyncio.sleep(self._world.span(0.01, 0.5))
        return Devices([[core] for core in range(CORES)])
