"""Starts a job's tasks on one node, each with its pipes, input file or terminal."""

import contextlib
import errno
import os
import select
import stat
import termios
from collections.abc import Iterator

from fluxres.process.errors import cannot_run
from fluxres.shell.confinement import Confinement
from fluxres.shell.input import Input
from fluxres.shell.mpi.world import World
from fluxres.shell.output import Output
from fluxres.shell.plan import Plan, TaskPlan
from fluxres.shell.spawn import CgroupError, Launch, Limits, spawn
from fluxres.wire.jobio import STDERR, STDOUT

_SHORTAGES: dict[int | None, str] = {
    errno.EMFILE: "its shell has too many open files: raise 'ulimit -Hn' for the broker",
    errno.EAGAIN: "there are too many processes: raise 'ulimit -u'",
}


class CannotStart(Exception):
    def __init__(self, note: str, status: int = 126, flux_note: str = "") -> None:
        super().__init__(note)
        self.note, self.wait_status = note, status << 8
        self.flux_note = flux_note  # What scripts that were written for Flux look for in stderr.


@contextlib.contextmanager
def oom_score_adjusted(adjustment: int | None) -> Iterator[None]:
    """The shell takes it on while it starts the tasks, which inherit it."""
    if adjustment is None:
        yield
        return
    with open("/proc/self/oom_score_adj", "rb+", 0) as file:
        own = file.read()
        try:
            file.write(b"%d" % adjustment)
        except OSError as error:
            raise CannotStart(f"cannot set oom.adjust to {adjustment}: {error.strerror}") from None
        try:
            yield
        finally:
            file.write(own)


def _spawn_confined(launch: Launch, task: TaskPlan, confinement: Confinement) -> int:
    masks = task.masks_if_confined if confinement.hides_gpus else {}
    join = confinement.cgroup.join if confinement.cgroup.folders else None
    try:
        return spawn(launch._replace(environment={**launch.environment, **masks}, join_cgroup=join))
    except CgroupError as error:
        confinement.give_up_cgroup(error)
        return _spawn_confined(launch, task, confinement)


class Launcher:
    def __init__(self, plan: Plan, output: Output, input_: Input) -> None:
        self.world: World | None = None
        self._plan, self._output, self._input = plan, output, input_
        self._input_fifos: dict[str, int] = {}  # By path. Tasks that name one FIFO share it.
        self._terminals: list[int] = []  # To close one would hang up on its task.

    def enter_folder(self) -> None:
        try:
            os.chdir(self._plan.cwd)
        except OSError as error:
            raise CannotStart(f"cannot enter {self._plan.cwd}: {error.strerror}") from None

    def is_input_ready(self) -> bool:
        """A FIFO would look empty to a task before its writer has come."""
        for path in {task.paths[0] for task in self._plan.tasks} - {"", *self._input_fifos}:
            with contextlib.suppress(OSError):  # `start` reports it.
                if stat.S_ISFIFO(os.stat(path).st_mode):
                    self._input_fifos[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        if not self._input_fifos:
            return True
        poll = select.poll()
        for fd in self._input_fifos.values():
            poll.register(fd, select.POLLIN)
        return len(poll.poll(0)) == len(self._input_fifos)

    def start(self, task: TaskPlan, limits: Limits, confinement: Confinement | None) -> int:
        """Returns the task's pid, or raises CannotStart."""
        plan, theirs = self._plan, list[int]()
        command = task.command or plan.command
        environment = {**plan.environment, **plan.variables, **task.variables}
        try:
            fds = (
                self._open_terminal(task, theirs)
                if task.has_pty
                else self._open_pipes(task, theirs)
            )
            if self.world:
                environment |= self._join_world(self.world, task, theirs)
            launch = Launch(command, environment, fds, task.cpus, limits, task.has_pty, None)
            return _spawn_confined(launch, task, confinement) if confinement else spawn(launch)
        except OSError as error:
            if shortage := _SHORTAGES.get(error.errno):
                raise CannotStart(f"cannot start task {task.number}: {shortage}") from None
            status = 127 if error.errno == errno.ENOENT else 126
            plainly = f"{command[0]}: {error.strerror}"
            raise CannotStart(cannot_run(command[0], error), status, plainly) from None
        finally:
            for fd in theirs:
                os.close(fd)

    def _join_world(self, world: World, task: TaskPlan, theirs: list[int]) -> dict[str, str]:
        try:
            return world.add(task, theirs)
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise
            raise CannotStart(f"cannot prepare for MPI ({error}): try -o pmi=off") from None

    def _takes_input(self, task: TaskPlan) -> bool:
        return self._plan.takes_input and not (self._plan.interactive and task.number)

    def _open_pipes(self, task: TaskPlan, theirs: list[int]) -> list[int]:
        if task.paths[0] or not self._takes_input(task):
            theirs.append(self._open_input(task.paths[0] or os.devnull))
        else:
            reader, writer = os.pipe()
            theirs.append(reader)
            self._input.add(writer, task.number, is_terminal=False)
        for stream in (STDOUT, STDERR):
            if self._plan.streams[stream - 1].path == os.devnull:  # There is nothing to pass on.
                theirs.append(os.open(os.devnull, os.O_WRONLY))
            else:
                reader, writer = os.pipe()
                theirs.append(writer)
                self._output.add_pipe(reader, task, stream)
        return theirs.copy()

    def _open_terminal(self, task: TaskPlan, theirs: list[int]) -> list[int]:
        master, slave = os.openpty()
        theirs.append(slave)
        self._terminals.append(master)
        termios.tcsetwinsize(master, (self._plan.pty_size[0], self._plan.pty_size[1]))
        self._output.add_pipe(os.dup(master), task, STDOUT)
        if task.paths[0]:
            theirs.append(self._open_input(task.paths[0]))
        elif self._takes_input(task):
            self._input.add(os.dup(master), task.number, is_terminal=True)
        else:
            os.write(master, termios.tcgetattr(master)[6][termios.VEOF])
        return [theirs[-1], slave, slave]

    def _open_input(self, path: str) -> int:
        try:
            if path in self._input_fifos:
                fd = os.dup(self._input_fifos[path])
            elif path != os.devnull and os.path.isdir(path):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            else:
                fd = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise
            raise CannotStart(f"cannot read {path}: {error.strerror}") from None
        os.set_blocking(fd, True)
        return fd

    def resize(self, rows: int, columns: int) -> None:
        for terminal in self._terminals:
            termios.tcsetwinsize(terminal, (rows, columns))

    def close(self) -> None:
        for fd in (*self._terminals, *self._input_fifos.values()):
            os.close(fd)
