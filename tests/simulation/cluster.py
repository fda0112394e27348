"""The machines of one schedule. Each keeps a real broker running, as systemd would."""

import asyncio
import functools
import os
import shutil
from functools import partial

from fluxres.broker import rc
from fluxres.broker.broker import Broker
from fluxres.broker.overlay.endpoints import configured_endpoints
from fluxres.broker.settings import Settings
from fluxres.config.bootstrap import Bootstrap
from fluxres.config.site import site_of
from fluxres.config.table import load_config
from fluxres.config.tree import tree_of
from fluxres.modules.job_exec.service import ExecModule
from fluxres.modules.job_manager.service import JobManager
from fluxres.modules.pool.service import PoolModule
from fluxres.modules.resource.agent import AgentModule
from fluxres.modules.resource.service import ResourceModule
from fluxres.process.run import Outcome
from fluxres.sched.loader import SHIPPED
from tests.simulation import leases
from tests.simulation.disk import Disk
from tests.simulation.machine import CORES, Machine
from tests.simulation.network import Network
from tests.simulation.scheduler import load_scheduler
from tests.simulation.shells import Forker
from tests.simulation.world import Process

RESOURCE_STORE, JOBS_STORE = "resource.sqlite", "jobs.sqlite"
REATTACH_S = 25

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
        f"exec.reattach-timeout={REATTACH_S}s",
    ]
    if is_configured:
        lines.append(f'resource.config=[{{hosts="{hosts}", cores="0-{CORES - 1}"}}]')
    config = load_config(None, lines + leases.CONFIG * has_pools)
    entries = [entry for entry in rc.read_rc() if entry.target.startswith("fluxres.")]
    return [
        Settings(
            site_of(config, size=size, only_rank=rank), size, tree_of(config), 1, entries
        )._replace(endpoints=configured_endpoints(Bootstrap(config), rank))
        for rank in range(size)
    ]


class Cluster:
    def __init__(self, world, folder):
        self.world, self.network, self.disk = world, Network(world), Disk(world)
        self.scheduler = None  # The latest process.
        self.leaders = {}  # Each job's first shell, by the endpoint that it gave.
        self.on_task_start = self.on_roll_command = None  # The history sets these.
        random = world.random
        size, fanout = random.choice([(3, 1), (3, 2), (4, 1), (4, 2), (5, 2)])
        is_configured, sched = random.random() < 0.5, random.choice(SHIPPED)
        self.is_sweep = sched == "backfill" and random.random() < 0.6  # Many short, equal jobs.
        self.has_pools, self.lab = random.random() < 0.4, leases.Lab(world)
        source = "configured" if is_configured else "probed"
        world.note("cluster", f"{size} {source} nodes, fan-out {fanout}, scheduler {sched}")
        self.nodes = [
            Node(self, rank, settings._replace(sched=sched), f"{folder}/{rank}")
            for rank, settings in enumerate(_settings(size, fanout, is_configured, self.has_pools))
        ]

    def module(self, name):
        """Rank 0's module, if it is loaded."""
        node = self.nodes[0]
        port = node.is_running and node.broker and node.broker.modules.loaded.get(name)
        return port.module if port else None

    def close(self):
        self.disk.close()
        for node in self.nodes:
            for shell in list(node.shells.values()):
                shell.kill(0)


class Node:
    def __init__(self, cluster, rank, settings, folder):
        self.cluster, self.world, self.rank = cluster, cluster.world, rank
        self.process, self.broker, self.shells = None, None, {}
        self.machine = Machine(cluster.world, cluster.network, rank)
        self.clock = self.machine.clock
        self._settings = settings._replace(rundir=f"{folder}/run", statedir=f"{folder}/state")

    @property
    def is_running(self):
        return bool(self.process and self.process.is_alive)

    def start(self):
        if self.is_running:
            return
        self.cluster.network.unpowered.discard(self.rank)
        self.cluster.network.retransmit()
        os.makedirs(self._settings.statedir, exist_ok=True)
        self.process, self.broker = Process(self.world, f"rank {self.rank}"), None
        self.world.note(self.process.name, "starts")
        if self.rank == 0:
            self.process.at_exit.append(self.cluster.disk.crash)
        self.process.spawn(self._main())

    def cut_power(self):
        """Its connections stay open at the other end."""
        self.cluster.network.unpowered.add(self.rank)
        self.process.kill()
        for shell in list(self.shells.values()):
            shell.kill(0)
        shutil.rmtree(self._settings.rundir, ignore_errors=True)

    async def _execute(self, context, work):
        """A roll's command. It may restart the broker."""
        self.world.note(f"node {self.rank}", "runs the roll's command")
        self.cluster.on_roll_command(self.rank)
        await asyncio.sleep(self.world.span(0.01, 1.0))
        if work.restarts:
            self.broker.stop(whole_tree=False)
        return Outcome(0)

    def _modules(self):
        """The product's seams. Any other module of the rc files is loaded as it is."""
        cluster, machine, disk = self.cluster, self.machine, self.cluster.disk.open
        resource = AgentModule if self.rank else partial(ResourceModule, open_disk=disk)
        return {
            "resource": partial(resource, machine=lambda: machine, execute=self._execute),
            "pool": partial(PoolModule, open_disk=disk, call_provider=cluster.lab.call),
            "exec": partial(ExecModule, forker=partial(Forker, self), hwloc=machine.ask_hwloc),
            "jobs": partial(
                JobManager, open_disk=disk, load_scheduler=partial(load_scheduler, cluster)
            ),
        }

    async def _main(self):
        self.broker = Broker(
            self.rank, self._settings, machine=self.machine, modules=self._modules()
        )
        try:
            await self.broker.run()
            self.world.note(self.process.name, "exits")
        except OSError as error:
            self.world.note(self.process.name, f"exits: {error.strerror}")
        self.process.kill()
        self.world.after(_RESTART_S, self.start)
