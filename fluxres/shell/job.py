"""One job in one shell, from its plan to its result.

A job goes through three stages. It opens its files and links to its other shells. Then its tasks
run, until they exit or the job is ended. Last it waits until all output is written.
"""

import os
from collections.abc import Callable

from fluxres.shell import tmpdir
from fluxres.shell.confinement import Confinement
from fluxres.shell.exits import ExitPolicy
from fluxres.shell.input import Input
from fluxres.shell.launch import CannotStart, Launcher, oom_score_adjusted
from fluxres.shell.limits import TimeLimit
from fluxres.shell.loop import Loop
from fluxres.shell.mpi.world import World
from fluxres.shell.output import Output
from fluxres.shell.peers import Follower, Leader
from fluxres.shell.plan import Message, Piece, Plan, Result, TaskPlan
from fluxres.shell.spawn import changed_limits
from fluxres.shell.tasks import Tasks

PATIENCE_S = 5.0  # Of a job that is ending, for a FIFO or another shell that makes no progress.

_AWAIT_INPUT_S = 0.1


class Job:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        tell_broker: Callable[..., None],
        on_done: Callable[[Result], None],
    ) -> None:
        self._loop, self._plan, self._tell_broker, self._on_done = loop, plan, tell_broker, on_done
        self.tasks = Tasks(loop, plan.grace_s, self._on_exit, self._on_tasks_gone)
        self._output = Output(loop, plan, tell_broker, self.on_progress, self._on_write_error)
        self._input = Input(loop, self._on_input_taken)
        self._launcher = Launcher(plan, self._output, self._input)
        self._world: World | None = None
        self._exits = ExitPolicy(loop, plan, tell_broker, self.fail)
        self._time_limit = TimeLimit(loop, plan.warning, self._signal, self._on_time_limit)
        self._confinement: Confinement | None = None
        self._leader: Leader | None = None  # Set in the first shell of several.
        self._follower: Follower | None = None  # Set in the others.
        self._has_launched = self._is_ending = self._is_done = False
        self._early: list[Message] = []  # Signals and input that came before the tasks started.
        self._input_takers = 0

    def start(self) -> None:
        plan = self._plan
        if plan.umask is not None:
            os.umask(plan.umask)
        self._time_limit.set(plan.time_left_s)
        if plan.link.endpoint:
            host = plan.tasks[0].host
            self._follower = Follower(self._loop, plan.link, host, self, self._open, self._feed)
        else:
            self._open(f"fluxres-{os.urandom(8).hex()}" if plan.mpi else "")

    def _open(self, world_name: str) -> None:
        if mpi := self._plan.mpi:
            plan = self._plan._replace(mpi=mpi._replace(name=world_name))
            self._world = self._launcher.world = World(self._loop, plan, self._post, self.fail)
        try:
            if self._plan.tmpdir:
                tmpdir.make(self._plan.tmpdir, self._plan.files)
            self._output.open(self._follower)
        except OSError as error:
            self._fail_to_start("output", CannotStart(_cannot_write(error.filename, error), 1))
            return
        if self._plan.link.followers:
            link, sinks, on_exit = self._plan.link, self._output.shared, self._exits.on_exit
            try:
                self._leader = Leader(self._loop, link, self, sinks, on_exit, self._on_input_taken)
            except OSError as error:
                note = f"cannot listen for the job's other shells: {error.strerror or error}"
                self._fail_to_start("exec", CannotStart(note))
                return
            self._leader.world_name = world_name
        self._launch()

    def _launch(self) -> None:
        plan = self._plan
        if self._is_ending:
            return
        if not self._launcher.is_input_ready():
            self._loop.after(_AWAIT_INPUT_S, self._launch)
            return
        limits, capped = changed_limits(plan.rlimits)
        for name in capped:
            self._warn(f"a job's limit '{name}' was lowered to the broker's hard limit: raise that")
        if plan.memory_bytes or plan.cpus or plan.other_gpus:
            self._confinement = Confinement(self._loop, plan, self._on_oom, self._warn)
        try:
            self._launcher.enter_folder()
            with oom_score_adjusted(plan.oom_adjust):
                for task in plan.tasks:
                    self.tasks.add(self._launcher.start(task, limits, self._confinement), task)
        except CannotStart as failure:
            self._fail_to_start("exec", failure)
            return
        self._has_launched = True
        endpoint = self._leader.endpoint if self._leader else ()
        self._tell_broker("started", self._output.default_path, endpoint)
        for message in self._early:
            self.on_message(message)

    def _fail_to_start(self, kind: str, failure: CannotStart) -> None:
        self.fail(kind, failure.note, failure.wait_status)
        self._output.explain((self._plan.keep_bytes and failure.flux_note) or failure.note)

    def on_message(self, message: Message) -> None:
        """From the broker."""
        match message:
            case (("signal" | "input"), _) if not self._has_launched:
                self._early.append(message)
            case "signal", number:
                self.tasks.signal(number)
            case "input", data:
                self._input_takers = 2 if self._leader else 1
                if self._leader:
                    self._leader.feed(data)
                self._input.feed(data)
            case ("end",):
                self.end()
            case "limit", left_s:
                self._time_limit.set(left_s)
            case "resize", rows, columns:
                self._launcher.resize(rows, columns)
            case "allow", size_bytes:
                self._output.allow(size_bytes)

    def _post(self, node: int, message: Message) -> None:
        if link := self._leader or self._follower:
            link.post(node, message)

    def on_mpi_message(self, message: Message) -> None:
        if self._world:
            self._world.on_message(message)

    def reap(self) -> None:
        self.tasks.reap()

    def _signal(self, number: int) -> None:
        self.on_message(("signal", number))

    def _feed(self, data: Piece) -> None:
        self.on_message(("input", data))

    def _on_input_taken(self) -> None:
        self._input_takers -= 1
        if self._follower:
            self._follower.send("taken")
        elif not self._input_takers:
            self._tell_broker("taken")

    def _warn(self, text: str) -> None:
        self._tell_broker("warning", text)

    def _on_exit(self, task: TaskPlan, wait_status: int) -> None:
        was_ending = self._is_ending
        if self._confinement and wait_status:
            self._confinement.check_memory()
        if not was_ending:
            (self._follower or self._exits).on_exit(task.number, task.rank, task.host, wait_status)
        if self._world:
            self._world.on_exit(task, wait_status)
        self._note_last_exit()

    @property
    def _have_all_exited(self) -> bool:
        others_have = not self._leader or self._leader.is_done
        return self._has_launched and not self.tasks.running and others_have

    def _note_last_exit(self) -> None:
        if self._have_all_exited:
            self._exits.on_last_exit()
            if self._world:
                self._world.on_last_exit()

    def _on_oom(self) -> None:
        self.fail("oom", "")  # The broker words this, and the next.

    def _on_time_limit(self) -> None:
        if not self._have_all_exited or self._output.unwritten_to:
            self.fail("timeout", "")

    def _on_write_error(self, path: str, error: OSError) -> None:
        self._report_lost_output(_cannot_write(path, error))

    def _report_lost_output(self, note: str) -> None:
        if self._is_ending:
            self._warn(f"job {self._plan.job_id}: {note}")
        self.fail("output", note)

    def fail(self, kind: str, note: str, wait_status: int = 0) -> None:
        """End the job, and tell the broker why. A job that is ending has its reason already."""
        if not self._is_ending:
            self._tell_broker("raised", kind, note, wait_status)
            self.end()

    def end(self) -> None:
        if not self._is_ending:
            self._is_ending = True
            self._time_limit.set(None)
            self.tasks.end()
            if link := self._leader or self._follower:
                link.end()
            self._loop.after(self._plan.grace_s + PATIENCE_S, self._lose_patience)
            self._output.make_room_for_last_words()
            self._loop.after(0, self._advance)

    def _on_tasks_gone(self) -> None:
        if self._confinement:
            self._confinement.check_memory()
        self._advance()

    def on_progress(self) -> None:
        """Output has moved on, or another shell has finished."""
        self._output.resume()
        if self._leader:
            self._leader.give_credit()
            self._note_last_exit()
        if self._is_ending:
            self._loop.after(self._plan.grace_s + PATIENCE_S, self._lose_patience)
        self._loop.after(0, self._advance)

    def _advance(self) -> None:
        """Finish the job, once nothing is left to wait for."""
        if self._is_done or not (self.tasks.are_gone and (self._has_launched or self._is_ending)):
            return
        self._output.drain()
        self._input.close()
        if self._follower:
            self._follower.finish()
        link = self._leader or self._follower
        if (not link or link.is_done) and not self._output.unwritten_to:
            self._finish()

    def _lose_patience(self) -> None:
        if not self.tasks.are_gone:
            self._loop.after(PATIENCE_S, self._lose_patience)
            return
        self._output.drain()
        if path := self._output.unwritten_to:
            self._report_lost_output(f"nobody read the last of its output from {path}")
        elif self._leader and (host := self._leader.unfinished_host):
            self._report_lost_output(f"its shell on {host} fell silent, so its output may be cut")
        self._finish()

    def _finish(self) -> None:
        self._is_done, result = True, self.tasks.result
        link = self._leader or self._follower
        for part in (self._output, self._launcher, link, self._world, self._confinement):
            if part:
                part.close()
        if self._plan.tmpdir:
            tmpdir.remove(self._plan.tmpdir)
        if self._confinement and self._confinement.peak_bytes > result.peak_memory_bytes:
            result = result._replace(peak_memory_bytes=self._confinement.peak_bytes)
        self._on_done(result)


def _cannot_write(path: str, error: OSError) -> str:
    return f"cannot write {path}: {error.strerror}"
