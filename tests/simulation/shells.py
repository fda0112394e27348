"""Shells. Each is a process that outlives its broker, with the real `BrokerLink` and a fake job."""

import asyncio
import os
from collections import deque
from pathlib import Path

from fluxres.shell.brokerlink import BrokerLink
from fluxres.shell.channel import pack, unpacker
from fluxres.shell.plan import Plan
from tests.simulation.tasks import Job
from tests.simulation.world import Process

_LATENCY_S = 0.0002


class End:
    """One end of a UNIX socket. What has been sent still arrives after its sender has died."""

    def __init__(self, world):
        self.on_message, self.peer = lambda _: None, None
        self._world, self._process, self._inbox, self._is_open = world, None, deque(), True

    @classmethod
    def pair(cls, world):
        one, other = cls(world), cls(world)
        one.peer, other.peer = other, one
        return one, other

    def give_to(self, process):
        self._process = process
        process.at_exit.append(self.close)
        process.call_soon(self._read)
        return self

    def send(self, *message):
        if self._is_open:
            self._world.after(_LATENCY_S, self.peer._arrive, pack(message))

    def close(self):
        self.send("closed")
        self._is_open = False

    def _arrive(self, data):
        self._inbox.append(data)
        if self._process:
            self._process.call_soon(self._read)

    def _read(self):
        while self._inbox and self._is_open:
            (reader := unpacker()).feed(self._inbox.popleft())
            message = next(reader)
            self._is_open = message != ("closed",)
            self.on_message(message)


class Shell:
    """Also the `Listener` and the `Timers` of its link."""

    def __init__(self, node, broker_end, on_exit):
        self.node, self.world, self.job = node, node.world, None
        self.process = Process(self.world, f"shell {node.rank}")
        self._on_exit, self._takes_jobs, self._timers = on_exit, True, {}
        self._backlog, self._on_broker = deque(), None
        broker_end.give_to(self.process)
        self.link = BrokerLink(broker_end, self, self, node.clock, self._on_message)

    def _on_message(self, message):
        if message[0] == "start":
            self.job = Job(self, Plan.unpack(message[1]))
        elif message[0] == "closed":
            self._takes_jobs = False
            if self.job:
                self.job.fail("node-failure", message[1])
            else:
                self._exit(0.001)
        elif self.job:
            self.job.on_message(message)

    def on_done(self, result):
        self.job = None
        while self._timers:
            self._timers.popitem()[1].cancel()
        self.link.send("done", result, self._takes_jobs)
        if not self._takes_jobs:
            self._exit(0.001)

    def kill(self, sweep_s):
        """Its fork server takes `sweep_s` to end the tasks."""
        if self.job:
            self.job.orphan(sweep_s)
        self._exit(sweep_s)

    def _exit(self, sweep_s):
        if self.process.is_alive:
            self.process.kill()
            self.world.after(sweep_s, self._vanish)

    def _vanish(self):
        while self._backlog:
            self._backlog.pop().close()
        self._on_exit()

    def after(self, delay_s, callback):
        if timer := self._timers.get(callback):
            timer.cancel()
        self._timers[callback] = self.process.call_later(delay_s, callback)

    def knock(self, end):
        self._backlog.append(end)
        self.process.call_soon(self._accept)

    def accept(self, on_broker):
        self._on_broker = on_broker
        self.process.call_soon(self._accept)

    def _accept(self):
        if self._on_broker and self._backlog:
            on_broker, self._on_broker = self._on_broker, None
            on_broker(self._backlog.popleft().give_to(self.process))

    def is_removed(self, path):
        return not os.path.exists(path)


class Forker:
    """One exec module's. `node.shells` has the shells whose sockets still listen, by path."""

    def __init__(self, node):
        self._node, self._broker, self._is_open = node, asyncio.get_running_loop(), True

    def fork(self, path, on_exit):
        def on_vanish():
            del self._node.shells[path]
            self._broker.call_soon(lambda: self._is_open and on_exit(True, ""))

        Path(path).touch()
        ours, theirs = End.pair(self._node.world)
        shell = self._node.shells[path] = Shell(self._node, theirs, on_vanish)
        shell.forker = self
        return ours.give_to(self._broker)

    def connect(self, path):
        if shell := self._node.shells.get(path):
            ours, theirs = End.pair(self._node.world)
            shell.knock(theirs)
            return ours.give_to(self._broker)
        return None

    def close(self):
        self._is_open = False

    @property
    def is_current(self):
        return self._is_open and self._broker.is_alive
