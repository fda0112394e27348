"""The machines of one schedule. Each keeps a real broker running, as systemd would."""

import functools
from functools import partial

from fluxres.broker import rc
from fluxres.broker.broker import Broker
from fluxres.broker.overlay.endpoints import configured_endpoints
from fluxres.broker.settings import Settings
from fluxres.config.bootstrap import Bootstrap
from fluxres.config.site import site_of
from fluxres.config.table import load_config
from fluxres.config.tree import tree_of
from fluxres.modules.pool.service import PoolModule
from fluxres.sched.loader import SHIPPED
from tests.simulation import leases
from tests.simulation.disk import Disk
from tests.simulation.local import Server
from tests.simulation.network import Network
from tests.simulation.world import Process

CORES = 2
RESOURCE_STORE, JOBS_STORE = "state/resource.sqlite", "state/jobs.sqlite"

_RESTART_S = 2.0


@functools.cache
def _settings(size, fanout, is_configured, has_pools):
    hosts = f"n[0-{size - 1}]"
    lines = [
        f'bootstrap.hosts=[{{host="{hosts}"}}]',
        "bootstrap.default_bind=ipc://%h",
        "bootstrap.default_connect=ipc://%h",
        f"tbon.topo=kary:{fanout}",
        "tbon.torpid_max=6s",
        "tbon.tcp_user_timeout=4s",
    ]
    if is_configured:
        lines.append(f'resource.config=[{{hosts="{hosts}", cores="0-{CORES - 1}"}}]')
    config = load_config(None, lines + leases.CONFIG * has_pools)
    entries = [entry for entry in rc.read_rc() if entry.target.startswith("fluxres.")]
    return [
        Settings(
            site_of(config, size=size, only_rank=rank), size, tree_of(config), 1, entries, "state"
        )._replace(endpoints=configured_endpoints(Bootstrap(config), rank))
        for rank in range(size)
    ]


class Cluster:
    def __init__(self, world):
        self.world, self.network, self.disk = world, Network(world), Disk(world)
        self.scheduler = None  # The latest process.
        random = world.random
        size, fanout = random.choice([(3, 1), (3, 2), (4, 1), (4, 2), (5, 2)])
        is_configured, sched = random.random() < 0.5, random.choice(SHIPPED)
        self.has_pools, self.lab = random.random() < 0.4, leases.Lab(world)
        source = "configured" if is_configured else "probed"
        world.note("cluster", f"{size} {source} nodes, fan-out {fanout}, scheduler {sched}")
        self.nodes = [
            Node(self, rank, settings._replace(sched=sched))
            for rank, settings in enumerate(_settings(size, fanout, is_configured, self.has_pools))
        ]

    def module(self, name):
        """Rank 0's module, if it is loaded."""
        node = self.nodes[0]
        port = node.is_running and node.broker and node.broker.modules.loaded.get(name)
        return port.module if port else None


class Node:
    def __init__(self, cluster, rank, settings):
        self.rank, self.process, self.broker, self.server = rank, None, None, None
        self.clock_error_s = cluster.world.random.uniform(-5, 5)
        self._cluster, self._world, self._settings = cluster, cluster.world, settings

    @property
    def is_running(self):
        return bool(self.process and self.process.is_alive)

    def start(self):
        if self.is_running:
            return
        self._cluster.network.unpowered.discard(self.rank)
        self._cluster.network.retransmit()
        self.process, self.broker = Process(self._world, f"rank {self.rank}", self), None
        self._world.note(self.process.name, "starts")
        if self.rank == 0:
            self.process.at_exit.append(self._cluster.disk.crash)
        self.process.spawn(self._main())

    async def _main(self):
        disk, lab = self._cluster.disk, self._cluster.lab
        pool = partial(PoolModule, open_disk=disk.open, call_provider=lab.call)
        self.broker = Broker(self.rank, self._settings, modules={"pool": pool})
        try:
            await self.broker.run()
            self._world.note(self.process.name, "exits")
        except OSError as error:
            self._world.note(self.process.name, f"exits: {error.strerror}")
        self.process.kill()
        self._world.after(_RESTART_S, self.start)

    def serve(self, protocol_factory):
        self.server = Server(protocol_factory)
        return self.server
