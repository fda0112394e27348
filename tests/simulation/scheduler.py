"""The scheduler's process, as its keeper sees it. It runs the real shell and a real plugin."""

import asyncio
import errno
import signal
from types import SimpleNamespace

from fluxres.sched.loader import load
from fluxres.sched.shell import _Shell
from tests.simulation.local import Client
from tests.simulation.world import Process


class SchedulerProcess:
    def __init__(self, world, node, name):
        self.pid, self.returncode = next(world.serials), None
        self.plugin, self._shell = load(name), None
        self._exited = asyncio.Event()
        self._keeper, self._process = asyncio.get_running_loop(), Process(world, "scheduler", node)
        self.stdin = SimpleNamespace(close=lambda: self._process.spawn(self._main(node, name)))
        self.stdout = self
        self._keeper.at_exit.append(self.kill)

    async def _main(self, node, name):
        try:
            self._shell = _Shell(await Client(node).connect(), self.plugin)
            await self._shell.run(name)
        except OSError as error:
            self._process.world.note("scheduler", f"exits: {error.strerror}")
            self._exit(int(error.errno != errno.ECONNRESET))
        else:
            self._exit(0)

    def _exit(self, code):
        if self.returncode is None:
            self.returncode = code
            self._process.kill()
            self._keeper.call_soon(self._exited.set)

    def kill(self):
        self._exit(-signal.SIGKILL)

    def forget(self):
        """Become a faulty plugin, which takes the cores of running jobs for free."""
        for job_id in list(self.plugin.running):
            self._shell._driver.free(job_id)
            self._shell._changed.set()

    async def read(self, size):
        await self._exited.wait()
        return b""

    async def wait(self):
        await self._exited.wait()
