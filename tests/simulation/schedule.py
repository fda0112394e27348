"""One schedule, from its seed to its verdict."""

import asyncio
import contextlib
import gc
import sys
import tempfile
import warnings
from typing import NamedTuple

from tests.simulation.aftermath import Aftermath
from tests.simulation.cluster import Cluster
from tests.simulation.faults import Faults
from tests.simulation.history import History
from tests.simulation.users import Users
from tests.simulation.world import Violation, World


class Outcome(NamedTuple):
    seed: int
    violation: Violation | None
    trace: list[str]
    steps: int


def run_schedule(seed, story=None):
    """`story(cluster, history)` takes the place of the random faults and requests."""
    in_memory = tempfile.TemporaryDirectory(prefix="fluxres-", dir="/dev/shm")
    with _collecting_afterwards(), in_memory as folder:
        return _run(seed, story or _random_story, folder)


def _run(seed, story, folder):
    world = World(seed)
    cluster = Cluster(world, folder)
    history = History(cluster)
    with world.tracing_logs():
        try:
            world.run(_play(story, cluster, history))
            return Outcome(seed, world.violation, world.trace, world.steps)
        finally:
            world.close()
            cluster.close()


async def _play(story, cluster, history):
    world = cluster.world
    for node in cluster.nodes:
        world.after(world.span(0.001, 1.5), node.start)
    await story(cluster, history)
    await Aftermath(cluster, history).check()


async def _random_story(cluster, history):
    world = cluster.world
    await asyncio.sleep(world.random.uniform(0, 2))
    window_s = world.random.choice([1, 4, 8, 16])
    await asyncio.gather(
        Faults(cluster, history).run(window_s), Users(cluster, history).run(window_s)
    )


@contextlib.contextmanager
def _collecting_afterwards():
    """The collector runs `finally` blocks at times of its own, which no seed would replay."""
    hook = sys.unraisablehook
    gc.disable()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        sys.unraisablehook = lambda _: None
        try:
            yield
        finally:
            gc.collect(0)
            sys.unraisablehook = hook
            gc.enable()
