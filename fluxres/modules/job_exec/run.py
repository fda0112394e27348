"""One run on one rank: its shell, and the progress that waits here until rank 0 has stored it."""

import errno
import math
import signal
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from fluxres.broker.changed import Changed
from fluxres.broker.clock import Clock
from fluxres.messages.exec import Finished, InputMark, Moved, Raised, Start, Started, TaskFailed
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.size import format_size
from fluxres.modules.job_exec.guest_order import for_guest
from fluxres.modules.job_exec.output import Outputs, SpoolReader
from fluxres.modules.job_exec.planning import NodeFacts, Planner
from fluxres.modules.job_exec.protocol import Progress, Watch
from fluxres.modules.job_exec.shells import Listener, Reports, Shell, ShellPool
from fluxres.shell.plan import Message, Plan, Result

KILLED = Result(signal.SIGKILL, 128 + signal.SIGKILL)

_SIGNALS_KEPT = 128  # More than a `Watch` holds.


class Host(NamedTuple):
    """What the runs of one rank share."""

    rank: int
    clock: Clock
    shells: ShellPool
    outputs: Outputs
    warn: Callable[[str], None]
    may_restart: bool  # Whether a later broker may adopt them.


class Note(msgspec.Struct, omit_defaults=True):
    """What a later broker needs to know of a run. The run's shell keeps a copy.

    That broker may be of another version, so each field has a default.
    """

    name: str = ""
    is_first: bool = False
    takes_input: bool = False
    spool: str = ""  # "kept" or "paced", if the shell writes one.
    paths: tuple[str | None, ...] = ()  # Of stdout and stderr. None for the default file.
    size: int = 0
    memory_bytes: int = 0
    starttime: float = 0.0
    duration_s: float = 0.0
    first_expiration: float = 0.0
    # The orders that the shell has had, which it must not get twice.
    expiration: float = 0.0
    signals: tuple[float, ...] = ()
    input_bytes: int = 0
    input_mark: tuple[int, int] | None = None  # The offset and number of an `InputMark`.
    is_input_on_its_way: bool = False
    has_input_ended: bool = False


class Run:
    def __init__(self, host: Host, watch: Watch) -> None:
        self.key, self.progress = watch.key, Progress()
        self.watchers: set[Callable[[Progress], None]] = set()
        self.changed, self.is_ending = Changed(), False
        self._host, self._start = host, watch.start
        self._note = Note(
            watch.start.name if watch.start else "",
            is_first=not watch.endpoint,
            first_expiration=watch.expiration,
            expiration=watch.expiration,
        )
        self._shell: Shell | None = None
        self._spool: SpoolReader | None = None
        self._deadline = 0.0
        self._wanted: Watch | None = None  # The latest, until there is a shell.
        self._early: list[Message] = []  # For the shell, once there is one.

    @property
    def name(self) -> str:
        return self._note.name

    @property
    def is_finished(self) -> bool:
        return self.progress.finished is not None

    def update(self, watch: Watch) -> None:
        """Carry out whatever is new in what rank 0 wants."""
        note = self._note
        self._wanted = None if self._shell or self.is_finished else watch
        self._deadline = self._host.clock.monotonic() + watch.time_left_s
        if watch.expiration != note.expiration:
            note.expiration = watch.expiration
            self._send_noted("limit", self._time_left_s())
        for name, number in watch.signals:
            if name not in note.signals:
                note.signals = (*note.signals, name)[-_SIGNALS_KEPT:]
                self._send_noted("signal", number)
        if watch.start is None:
            self.end()

    def _time_left_s(self) -> float | None:
        return self._deadline - self._host.clock.monotonic() if self._note.expiration else None

    def end(self) -> None:
        if not self.is_ending:
            self.is_ending = True
            self.send("end")
            self.changed.notify()

    def send(self, *message: object) -> None:
        if self.is_finished:
            return
        if self._shell:
            self._shell.send(*message)
        else:
            self._early.append(message)

    def _send_noted(self, *message: object) -> None:
        """For an order that has changed the note."""
        if self._shell and self._host.may_restart:
            message = "noted", msgspec.to_builtins(self._note), *message
        self.send(*message)

    def begin(self, facts: NodeFacts) -> None:
        """Start the shell. The caller knows that the run has never begun on this rank."""
        start, self._start, self._wanted = self._start, None, None
        if self.is_ending or start is None:
            self.finish(Result())
            return
        try:
            planner = Planner(start, facts)
            plan = planner.plan(self._time_left_s(), with_tasks=not start.is_guests)
            self._take_note(start, plan, planner.spec.duration_s)
            if start.is_guests:
                plan = for_guest(plan, start, facts)
            note = msgspec.to_builtins(self._note) if self._host.may_restart else None
            self._shell = self._host.shells.start(self.key, note, plan, self._on_message)
        except (OSError, ValueError) as error:
            self.fail("exec", f"cannot start the tasks: {describe(error)}", 126 << 8)
            self.finish(Result())
            return
        self._open_spool()
        for message in self._early:
            self._shell.send(*message)

    def _take_note(self, start: Start, plan: Plan, duration_s: float) -> None:
        note = self._note
        note.paths = tuple(None if s.target == "default" else s.path for s in plan.streams)
        note.size, note.memory_bytes, note.duration_s = plan.size, plan.memory_bytes, duration_s
        note.starttime = start.R["execution"].get("starttime", 0.0)
        if note.is_first:
            note.takes_input = plan.takes_input
            note.spool = "kept" if start.keep else "paced" if start.attached else ""

    def _open_spool(self) -> None:
        if self._note.spool == "kept":
            self._spool = self._host.outputs.add_kept(self.key)
        elif self._note.spool == "paced":
            self._spool = self._host.outputs.add(self.key, lambda size: self.send("allow", size))

    def adopt(self, note: object, reports: Reports, shell: Shell) -> Listener:
        """Take up the run where an earlier broker left it, in place of `begin`."""
        self._note, self._shell, self._start = msgspec.convert(note, Note), shell, None
        self._open_spool()
        for when, message in reports:
            self._on_message(message, when)
        if self.is_ending:
            self.send("end")
        if self._wanted:
            self.update(self._wanted)
        return self._on_message

    def release(self) -> None:
        """Rank 0 needs to hear no more of the run."""
        if self._shell:
            self._shell.release(self.key)

    def _on_message(self, message: Message, when: float = 0.0) -> None:
        progress, key, now = self.progress, self.key, when or self._host.clock.time()
        match message:
            case "at", made_at, *earlier:
                self._on_message(earlier, made_at)
            case "started", default_path, endpoint if self._note.is_first:
                output, error = (default_path if p is None else p for p in self._note.paths)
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
                self.fail(kind, note, wait_status, now)
            case "warning", text:
                self._host.warn(text)
            case "spooled", size if self._spool:
                self._spool.grow(size)
            case ("taken",):
                self._note.is_input_on_its_way = False
                self.changed.notify()
            case "done", result, _:
                self.finish(Result(*result), now)
            case "lost", note, all_dead:
                self.fail("node-failure", note)
                self.finish(KILLED._replace(all_dead=all_dead))

    def fail(self, kind: str, note: str, wait_status: int = 0, when: float = 0.0) -> None:
        """Report why the run ends. Only the first reason is kept."""
        if self.progress.raised is None:
            now, rank = when or self._host.clock.time(), self._host.rank
            if kind == "timeout":
                note = self._timeout_note()
            elif kind == "oom":
                limit = format_size(self._note.memory_bytes)
                note = f"rank {rank}: out of memory: the limit on this node was {limit}"
            elif kind != "task-exit":
                note = f"rank {rank}: {note}"
            self.progress.raised = Raised(self.key, now, kind, note, wait_status, rank)
            self._notify()

    def _timeout_note(self) -> str:
        limit_s = self._note.expiration - self._note.starttime
        was_changed = self._note.expiration != self._note.first_expiration
        is_its_own = math.isclose(limit_s, self._note.duration_s, abs_tol=1e-3) and limit_s > 1e-3
        if was_changed or is_its_own:
            return f"its time limit of {format_duration(round(limit_s, 3))} ran out"
        return "the instance's own allocation ran out"

    def finish(self, result: Result, when: float = 0.0) -> None:
        unconfirmed = EMPTY if result.all_dead else IdSet([self._host.rank])
        now = when or self._host.clock.time()
        self.progress.finished = Finished(self.key, now, *result[:4], unconfirmed)
        if self._spool:
            self._spool.complete()
        self._notify()
        self.changed.notify()

    def _notify(self) -> None:
        for watcher in list(self.watchers):
            watcher(self.progress)

    async def _until_input_is_taken(self) -> None:
        while self._note.is_input_on_its_way and not self.is_finished:
            await self.changed.wait()
        if self.is_finished:
            raise OSError(errno.EPIPE, f"job {self.key[0]} has ended")
        if not self._note.takes_input:
            raise InputError(f"job {self.key[0]} takes no input here: submit it with stdin")

    async def close_input(self, tasks: IdSet) -> None:
        await self._until_input_is_taken()
        self._note.is_input_on_its_way = True
        self._send_noted("input", list(tasks & IdSet.from_ranges([(0, self._note.size - 1)])))

    @property
    def input_mark(self) -> InputMark:
        return InputMark(*self._note.input_mark or (self._note.input_bytes, 0))

    async def feed(self, offset: int, data: bytes, number: int) -> None:
        """Returns once the piece before this one was taken, so that the next is ready in time."""
        await self._until_input_is_taken()
        if offset > self._note.input_bytes:
            raise InputError(f"input is missing: go on from offset {self._note.input_bytes}")
        new = data[self._note.input_bytes - offset :]
        is_the_end = not data and offset == self._note.input_bytes
        if (new or is_the_end) and not self._note.has_input_ended:
            self._note.input_bytes += len(new)
            if number:
                self._note.input_mark = self._note.input_bytes, number
            self._note.is_input_on_its_way, self._note.has_input_ended = True, is_the_end
            self._send_noted("input", new)
