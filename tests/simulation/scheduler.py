"""The scheduler's process. It runs the real shell and a real plugin."""

import asyncio
import errno
import signal

from fluxres.sched.loader import load
from fluxres.sched.shell import Shell
from tests.simulation.local import Client
from tests.simulation.world import Process


async def load_scheduler(cluster, choice, *_):
    await asyncio.sleep(cluster.world.span(0.02, 0.3))
    cluster.scheduler = Scheduler(cluster.nodes[0], choice)
    return cluster.scheduler


class Scheduler:
    """The job manager's `Child`."""

    pid = None

    def __init__(self, node, name):
        self.plugin, self.returncode = load(name), None
        self._node, self._name, self._shell, self._exited = node, name, None, asyncio.Event()
        self._broker, self._process = asyncio.get_running_loop(), Process(node.world, "scheduler")
        self._forgotten = set()
        self._broker.at_exit.append(self.die)

    async def attend(self, report):
        self._process.call_soon(lambda: self._process.spawn(self._main()))
        await self._exited.wait()
        return "it exited"

    async def _main(self):
        try:
            client = await Client(self._node).connect()
            self._shell = Shell(client, self.plugin, self._node.clock.time)
            await self._shell.run(self._name)
        except OSError as error:
            self._process.world.note("scheduler", f"exits: {error.strerror}")
            self._exit(int(error.errno != errno.ECONNRESET))
        except KeyError as error:
            if error.args[0] not in self._forgotten:
                raise
            self._process.world.note("scheduler", "exits: a job that it forgot has a successor")
            self._exit(1)
        else:
            self._exit(0)

    def _exit(self, code):
        if self.returncode is None:
            self.returncode = code
            self._process.kill()
            self._broker.call_soon(self._exited.set)

    async def kill(self):
        self.die()

    def die(self):
        self._exit(-signal.SIGKILL)

    def forget(self):
        """Become a faulty plugin, which takes the cores of running jobs for free."""
        for job_id in list(self.plugin.running):
            self._forgotten.add(job_id)
            self._shell._driver.free(job_id)
            self._shell._changed.set()
