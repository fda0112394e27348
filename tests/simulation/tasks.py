"""A job in one shell. The command `NAME SECONDS STATUS ON_TERM LINE_BYTES` says what its tasks do.

It speaks the messages of `fluxres.shell.plan`, and writes the real spool. A job's shells look at
each other at every tick, if the network lets them, in place of a link.
"""

import signal
from dataclasses import dataclass, field

from fluxres.model.idset import IdSet
from fluxres.shell.plan import Result
from fluxres.shell.spool import Spool
from fluxres.wire.jobio import STDOUT

_TICK_S = 0.25
_PATIENCE_S = 5.0  # Of a job that is ending, for its other shells.


@dataclass(eq=False)
class Task:
    job: str
    attempt: int
    number: int
    rank: int
    cores: IdSet
    env: dict = field(repr=False)
    status: int | None = None  # None while it lives.
    signals: int = 0
    input: bytes = field(default=b"", repr=False)
    output: bytes = field(default=b"", repr=False)  # Only a job's first task prints.


class Job:
    def __init__(self, shell, plan):
        self._shell, self._plan, self._tell = shell, plan, shell.link.send
        self._world, self._cluster, self.rank = shell.world, shell.node.cluster, shell.node.rank
        self.name, seconds, status, self._on_term, line_bytes = plan.command
        self.is_ending = self.is_done = self.is_lost = False
        self.peers, self._tasks, self._lines, self._line_bytes = [], [], 0, int(line_bytes)
        self._is_leader, self._spool, self._limit = not plan.link.endpoint, None, None
        self._has_patience = True
        if self._is_leader:
            endpoint = (str(next(self._world.serials)),)
            self._cluster.leaders[endpoint] = self
        else:
            endpoint, leader = (), self._cluster.leaders[plan.link.endpoint]
            if leader.is_ending or leader.is_done or leader.is_lost:
                self.fail("exec", "cannot reach the shell of the job's first node")
                shell.after(0, self._tick)
                return
            self.peers.append(leader)
            leader.peers.append(self)
        if self._is_leader and plan.streams[0].target == "client":
            self._spool = Spool(plan.spool_path, self._tell, self._on_write_error)
        self._tasks = [self._start(task) for task in plan.tasks]
        self._tell("started", "", endpoint)
        self._world.after(float(seconds), self._exit, int(status))
        self._set_limit(plan.time_left_s)
        shell.after(0, self._tick)

    def _start(self, plan):
        env = self._plan.variables | plan.variables
        attempt, cores = int(env["FLUXRES_JOB_ATTEMPT"]), IdSet.parse(env["FLUXRES_TASK_CORES"])
        task = Task(self.name, attempt, plan.number, self.rank, cores, env)
        self._cluster.on_task_start(task)
        return task

    def _on_write_error(self, path, error):
        self._world.crash("shell", f"cannot write {path}", error)

    def on_message(self, message):
        match message:
            case ("end",):
                self.end()
            case "signal", _:  # Users send only one that the tasks catch.
                for task in self._tasks:
                    task.signals += 1
            case "limit", left_s:
                self._set_limit(left_s)
            case "input", data:
                self._tasks[0].input += data
                self._shell.after(self._world.span(0.001, 0.5), self._take_input)
            case "allow", size_bytes if self._spool:
                self._spool.allowed_bytes = size_bytes

    def _take_input(self):
        self._tell("taken")

    def _set_limit(self, left_s):
        self._shell.after(1e9 if left_s is None else left_s, self._time_out)

    def _time_out(self):
        if self._is_running:
            self.fail("timeout", "")

    @property
    def _is_running(self):
        return any(task.status is None for task in self._tasks)

    def fail(self, kind, note):
        if not self.is_ending:
            self._tell("raised", kind, note, 0)
            self.end()

    def end(self):
        if not self.is_ending:
            self.is_ending, grace_s = True, self._plan.grace_s
            self._shell.after(grace_s + _PATIENCE_S, self._lose_patience)
            if self._on_term == "die":
                self._world.after(self._world.span(0.001, 0.2), self._exit, 128 + signal.SIGTERM)
            else:
                self._world.after(grace_s, self._exit, 128 + signal.SIGKILL)

    def _lose_patience(self):
        self._has_patience = False

    def orphan(self, sweep_s):
        """Its shell was killed."""
        self.is_lost = True
        self._world.after(sweep_s, self._exit, 128 + signal.SIGKILL)
        if self._spool:
            self._spool.close()

    def _exit(self, status):
        if self._is_running:
            for task in self._tasks:
                task.status = status
            self._world.note(f"node {self.rank}", f"{self.name} exits with {status}")
            if not self.is_lost:
                self._shell.after(0, self._tick)

    def _tick(self):
        self._shell.after(_TICK_S, self._tick)
        if self._spool and self._is_running and not self._spool.is_full:
            self._lines += 1
            line = f"{self.name} {self._lines}".ljust(self._line_bytes).encode() + b"\n"
            self._tasks[0].output += line
            self._spool.write(STDOUT, 0, line)
        in_reach = [p for p in self.peers if self._cluster.network.reaches(self.rank, p.rank)]
        for peer in in_reach:
            if peer.is_lost:
                self.fail("node-failure", "the link to a shell broke, so the output may be cut")
            elif peer.is_ending:
                self.end()
        if not self._is_running and (not self._has_patience or self._are_followers_done(in_reach)):
            self._finish()

    def _are_followers_done(self, in_reach):
        expected = len(self.peers) if self.is_ending else self._plan.link.followers
        return not self._is_leader or expected == sum(p.is_done or p.is_lost for p in in_reach)

    def _finish(self):
        self.is_done, status = True, max((task.status for task in self._tasks), default=0)
        if self._spool:
            self._spool.close()
        self._shell.on_done(Result(status - 128 if status > 128 else status << 8, status))
