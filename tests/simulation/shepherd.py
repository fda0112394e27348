"""A node's tasks. The command `NAME SECONDS STATUS ON_TERM` says how each of them behaves."""

import asyncio
import signal
from dataclasses import dataclass, field

from fluxres.model.idset import IdSet


@dataclass(eq=False)
class Task:
    job: str
    number: int
    rank: int
    cores: IdSet
    env: dict = field(repr=False)
    status: int | None = None  # None while it lives.


class Shepherd:
    """Stands in for `ShepherdLink`. Tasks run on while their broker is paused, and die with it."""

    def __init__(self, world, on_start):
        self.is_open = True
        self._world, self._on_start, self._broker = world, on_start, asyncio.get_running_loop()
        self._runs = {}  # By mark.
        self._broker.at_exit.append(self._kill_all)

    def start(self, listener, command, tasks, environment, **_):
        job, seconds, status, on_term = command
        started = [
            Task(job, int(env["FLUXRES_TASK_RANK"]), self._broker.node.rank, cores, environment)
            for env in (task["environment"] for task in tasks)
            for cores in [IdSet.parse(env["FLUXRES_TASK_CORES"])]
        ]
        mark = next(self._world.serials)
        self._runs[mark] = listener, started, on_term
        for task in started:
            self._on_start(task)
        self._world.after(float(seconds), self._exit, mark, int(status))
        return mark

    def signal(self, mark, number):
        if mark in self._runs and (number == signal.SIGKILL or self._runs[mark][2] == "die"):
            self._world.after(self._world.span(0.001, 0.2), self._exit, mark, 128 + number)

    def _exit(self, mark, status):
        if mark in self._runs:
            listener, tasks, _ = self._runs.pop(mark)
            for task in tasks:
                task.status = status
            self._world.note(f"node {tasks[0].rank}", f"{tasks[0].job} exits with {status}")
            self._broker.call_soon(listener, ("done", mark, status, "", False), [])

    def _kill_all(self):
        for mark in list(self._runs):
            self._exit(mark, 128 + signal.SIGKILL)

    async def close(self):
        self._kill_all()
        await asyncio.sleep(0.001)
        self.is_open = False
