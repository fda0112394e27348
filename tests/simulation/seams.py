"""Every place where the product's code is cut off from the machine, and what is put there."""

import asyncio
import contextlib
import logging
import os
import time
from types import SimpleNamespace

import pytest
from fluxres.modules.exec import service as exec_service
from fluxres.modules.jobs import base as jobs_base
from fluxres.modules.jobs import schedproc
from fluxres.modules.jobs.runner import Runner

from fluxres.broker import broker
from fluxres.broker.overlay import downlinks, overlay, uplink
from fluxres.model.idset import IdSet
from fluxres.model.shape import Shape
from fluxres.modules.resource import agent
from fluxres.modules.resource.history import alive
from fluxres.store import store
from fluxres.topology.probe import Topology
from tests.simulation.cluster import CORES
from tests.simulation.disk import Store
from tests.simulation.network import Socket
from tests.simulation.scheduler import SchedulerProcess
from tests.simulation.shepherd import Shepherd

_EPOCH_S = 1_800_000_000


class _Except:
    """A module, except for these names."""

    def __init__(self, module, **names):
        self.__dict__ |= vars(module) | names


class _Inert:
    """Takes any call, and does nothing."""

    def __getattr__(self, name):
        return _nothing


def _nothing(*args, **options):
    pass


class _Log(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        who = self._world.current.name
        if record.exc_info:
            self._world.crash(who, record.getMessage(), record.exc_info[1])
        else:
            self._world.note(who, record.getMessage())


@contextlib.contextmanager
def installed(cluster, history):
    with pytest.MonkeyPatch.context() as patch:
        _machine(patch.setattr, cluster.world)
        _sockets(patch.setattr, cluster.network)
        _disk(patch.setattr, cluster.disk)
        _hwloc(patch.setattr, cluster.world)
        _children(patch.setattr, cluster, history.on_task_start)
        _pools(patch.setattr, history.uses)
        level = logging.root.level
        logging.root.setLevel(logging.INFO)
        try:
            yield
        finally:
            logging.root.setLevel(level)


def _machine(put, world):
    def wall_clock():
        node = world.current.node
        return _EPOCH_S + world.now + (node.clock_error_s if node else 0)

    put(time, "time", wall_clock)
    put(time, "time_ns", lambda: int(wall_clock() * 1e9))
    put(time, "monotonic", lambda: world.now)
    put(os, "urandom", world.random.randbytes)
    put(os, "getuid", lambda: 1000)
    put(logging, "basicConfig", _nothing)
    put(logging.root, "handlers", [_Log(world)])


def _sockets(put, network):
    for module in (uplink, downlinks):
        put(module, "Socket", lambda context, *args: Socket(network, *args))
    put(overlay, "zmq", _Except(overlay.zmq, Context=_Inert))
    put(broker, "socket", _Except(broker.socket, socket=lambda *_: _Inert()))
    put(broker, "os", _Except(os, chmod=_nothing, close=_nothing))


def _disk(put, disk):
    put(store.Store, "disk", disk, raising=False)
    for name in ("__init__", "open", "append", "read", "close"):
        put(store.Store, name, getattr(Store, name))
    put(broker, "lock_folder", _nothing)
    put(alive, "keep_signing", lambda statedir: asyncio.sleep(0))
    put(alive, "last_sign", _nothing)
    put(alive, "sign_off", _nothing)
    put(jobs_base, "os", _Except(os, path=_Except(os.path, exists=disk.files.__contains__)))


def _hwloc(put, world):
    async def probe(path, **_):
        await asyncio.sleep(world.span(0.01, 0.5))
        return Topology(Shape(IdSet.below(CORES)), 2**30, "<topology/>")

    put(agent, "probe", probe)
    put(agent, "_boot_id", lambda: world.current.name)
    put(exec_service, "probe", probe)
    put(exec_service, "cpus_of_cores", lambda xml: [[core] for core in range(CORES)])


def _pools(put, uses):
    abandon = Runner.abandon

    def noted(runner, ranks):
        uses.given_up.update((runner.job.spec.command[0], rank) for rank in ranks)
        abandon(runner, ranks)

    put(Runner, "abandon", noted)


def _children(put, cluster, on_task_start):
    world, schedulers = cluster.world, {}

    async def open_shepherd(open_files):
        await asyncio.sleep(world.span(0.005, 0.05))
        return Shepherd(world, on_task_start)

    async def load_scheduler(keeper, name):
        await asyncio.sleep(world.span(0.02, 0.3))
        process = cluster.scheduler = SchedulerProcess(world, cluster.nodes[0], name)
        schedulers[process.pid] = process
        return process

    put(exec_service, "ShepherdLink", SimpleNamespace(open=open_shepherd))
    put(schedproc.SchedulerProcess, "_load", load_scheduler)
    put(schedproc, "_CHECK_S", 60.0)  # It polls for a child that holds the pipe: there is none.
    put(os, "killpg", lambda pid, number: schedulers[pid].kill())
