"""One run on one rank: its shell, and the progress that waits here until rank 0 has stored it."""

import errno
import math
import signal
from collections.abc import Callable
from typing import NamedTuple

from fluxres.broker.changed import Changed
from fluxres.broker.clock import Clock
from fluxres.messages.exec import Finished, Moved, Raised, Started, TaskFailed
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.size import format_size
from fluxres.modules.job_exec.output import Outputs, SpoolReader
from fluxres.modules.job_exec.planning import NodeFacts, Planner
from fluxres.modules.job_exec.protocol import Progress, Watch
from fluxres.modules.job_exec.shells import Shell, Shells
from fluxres.shell.plan import Message, Result, StreamPlan

KILLED = Result(signal.SIGKILL, 128 + signal.SIGKILL)


class Host(NamedTuple):
    """What the runs of one rank share."""

    rank: int
    clock: Clock
    shells: Shells
    outputs: Outputs
    warn: Callable[[str], None]


class Run:
    def __init__(self, host: Host, watch: Watch) -> None:
        self.key, self.name = watch.key, watch.start.name if watch.start else ""
        self.progress = Progress()
        self.watchers: set[Callable[[Progress], None]] = set()
        self.changed = Changed()
        self._host, self._start, self._is_first = host, watch.start, not watch.endpoint
        self._shell: Shell | None = None
        self._spool: SpoolReader | None = None
        self.is_ending = self._takes_input = False
        self._expiration = self._first_expiration = watch.expiration
        self._deadline = host.clock.monotonic() + watch.time_left_s
        self._seen_signals: set[float] = set()
        self._early: list[Message] = []  # For the shell, once there is one.
        self._input_bytes, self._is_input_on_its_way, self._has_input_ended = 0, False, False

    @property
    def is_finished(self) -> bool:
        return self.progress.finished is not None

    def update(self, watch: Watch) -> None:
        """Carry out whatever is new in what rank 0 wants."""
        if watch.expiration != self._expiration:
            self._expiration = watch.expiration
            self._deadline = self._host.clock.monotonic() + watch.time_left_s
            self.send("limit", self._time_left_s())
        for name, number in watch.signals:
            if name not in self._seen_signals:
                self._seen_signals.add(name)
                self.send("signal", number)
        if watch.start is None:
            self.end()

    def _time_left_s(self) -> float | None:
        return self._deadline - self._host.clock.monotonic() if self._expiration else None

    def end(self) -> None:
        if not self.is_ending:
            self.is_ending = True
            self.send("end")
            self.changed.notify()

    def send(self, *message: object) -> None:
        if self._shell:
            self._shell.send(*message)
        elif not self.is_finished:
            self._early.append(message)

    def begin(self, facts: NodeFacts) -> None:
        """Start the shell. The caller knows that the run has never begun on this rank."""
        start, self._start = self._start, None
        if self.is_ending or start is None:
            self.finish(Result())
            return
        try:
            planner = Planner(start, facts)
            plan = planner.plan(self._time_left_s())
            self._shell = self._host.shells.start(plan, self._on_message)
        except (OSError, ValueError) as error:
            self.fail("exec", f"cannot start the tasks: {describe(error)}", 126 << 8)
            self.finish(Result())
            return
        self._streams, self._memory_bytes = plan.streams, plan.memory_bytes
        self._takes_input = plan.takes_input and self._is_first
        self._starttime: float = start.R["execution"].get("starttime", 0.0)
        self._duration_s = planner.spec.duration_s
        self._size = plan.size
        if start.keep and self._is_first:
            self._spool = self._host.outputs.add_kept(self.key)
        elif start.attached and self._is_first:
            self._spool = self._host.outputs.add(self.key, lambda size: self.send("allow", size))
        for message in self._early:
            self._shell.send(*message)

    def _on_message(self, message: Message) -> None:
        progress, key, now = self.progress, self.key, self._host.clock.time()
        match message:
            case "started", default_path, endpoint if self._is_first:
                output, error = (_path_of(stream, default_path) for stream in self._streams)
                progress.started = Started(key, now, self._host.rank, output, error, default_path)
                progress.endpoint = tuple(endpoint)
                self._notify()
            case "moved", default_path:
                progress.moved = Moved(key, now, default_path)
                self._notify()
            case "failed", task, rank, host, wait_status:
                progress.task_failed = TaskFailed(key, now, task, rank, host, wait_status)
                self._notify()
            case "raised", kind, note, wait_status:
                self.fail(kind, note, wait_status)
            case "warning", text:
                self._host.warn(text)
            case "spooled", size if self._spool:
                self._spool.grow(size)
            case ("taken",):
                self._is_input_on_its_way = False
                self.changed.notify()
            case "done", result, _:
                self.finish(Result(*result))
            case "lost", note, all_dead:
                self.fail("node-failure", note)
                self.finish(KILLED._replace(all_dead=all_dead))

    def fail(self, kind: str, note: str, wait_status: int = 0) -> None:
        """Report why the run ends. Only the first reason is kept."""
        if self.progress.raised is None:
            now, rank = self._host.clock.time(), self._host.rank
            if kind == "timeout":
                note = self._timeout_note()
            elif kind == "oom":
                limit = format_size(self._memory_bytes)
                note = f"rank {rank}: out of memory: the limit on this node was {limit}"
            elif kind != "task-exit":
                note = f"rank {rank}: {note}"
            self.progress.raised = Raised(self.key, now, kind, note, wait_status, rank)
            self._notify()

    def _timeout_note(self) -> str:
        limit_s = self._expiration - self._starttime
        was_changed = self._expiration != self._first_expiration
        if was_changed or math.isclose(limit_s, self._duration_s, abs_tol=1e-3):
            return f"its time limit of {format_duration(round(limit_s, 3))} ran out"
        return "the instance's own allocation ran out"

    def finish(self, result: Result) -> None:
        unconfirmed = EMPTY if result.all_dead else IdSet([self._host.rank])
        now, self._shell = self._host.clock.time(), None
        self.progress.finished = Finished(self.key, now, *result[:4], unconfirmed)
        if self._spool:
            self._spool.complete()
        self._notify()
        self.changed.notify()

    def _notify(self) -> None:
        for watcher in list(self.watchers):
            watcher(self.progress)

    async def _until_input_is_taken(self) -> None:
        while self._is_input_on_its_way and not self.is_finished:
            await self.changed.wait()
        if self.is_finished:
            raise OSError(errno.EPIPE, f"job {self.key[0]} has ended")
        if not self._takes_input:
            raise InputError(f"job {self.key[0]} takes no input here: submit it with stdin")

    async def close_input(self, tasks: IdSet) -> None:
        await self._until_input_is_taken()
        self._is_input_on_its_way = True
        self.send("input", list(tasks & IdSet.from_ranges([(0, self._size - 1)])))

    async def feed(self, offset: int, data: bytes) -> None:
        """Returns once the piece before this one was taken, so that the next is ready in time."""
        await self._until_input_is_taken()
        if offset > self._input_bytes:
            raise InputError(f"input is missing: go on from offset {self._input_bytes}")
        new = data[self._input_bytes - offset :]
        is_the_end = not data and offset == self._input_bytes
        if (new or is_the_end) and not self._has_input_ended:
            self._input_bytes += len(new)
            self._is_input_on_its_way, self._has_input_ended = True, is_the_end
            self.send("input", new)


def _path_of(stream: StreamPlan, default_path: str) -> str:
    return default_path if stream.target == "default" else stream.path
