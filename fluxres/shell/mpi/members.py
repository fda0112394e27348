"""Ends a job whose world can no longer be whole, so that its other tasks do not wait for ever.

A task is in a world from its MPI_Init to its MPI_Finalize. One that runs several MPI programs in
turn joins a new world with each, so joins are counted.

To the first shell:
    "lost", task, note, wait status     A task has aborted, or has died in its world.
    "deserted", task, note              A task has left its world without MPI_Finalize.
    "ended", joins, note, wait status   A task has exited, after joining so many worlds.
    "waiting", joins                    A task has been in the world of that number for a while.
"""

import math
from collections import Counter
from collections.abc import Callable

from fluxres.shell.exits import describe_exit
from fluxres.shell.loop import Loop
from fluxres.shell.mpi.exchange import Post
from fluxres.shell.plan import Message

Fail = Callable[[str, int], None]  # Takes a note and a wait status.

_FAILED = 1 << 8
_WAITING_S = 1.0
_DESERTED_S = 3.0  # Programs that never call MPI_Finalize all end within this.


class Members:
    """This node's tasks."""

    def __init__(self, loop: Loop, host: str, post: Post) -> None:
        self._loop, self._host, self._post = loop, host, post
        self._joins: Counter[int] = Counter()
        self._inside: dict[int, str] = {}  # The tasks that are in a world, and their protocols.
        self._fewest_joins = math.inf  # Of a task that has exited.

    def join(self, task: int, protocol: str) -> None:
        if task not in self._inside:
            self._inside[task] = protocol
            self._joins[task] += 1
            self._loop.after(_WAITING_S, self._tell_of_waiting)

    def _tell_of_waiting(self) -> None:
        if self._inside:
            self._post(0, "waiting", max(self._joins[task] for task in self._inside))

    def finalize(self, task: int) -> None:
        self._inside.pop(task, None)

    def abort(self, task: int, code: int, text: str) -> None:
        note = f"task {task} on {self._host} called MPI_Abort with {code}"
        text = " ".join("".join(c if c.isprintable() else " " for c in text[:200]).split())
        wait_status = (code & 0xFF) << 8 or _FAILED
        self._post(0, "lost", task, f"{note}: {text}" if text else note, wait_status)

    def hang_up(self, task: int, protocol: str) -> None:
        """The task's MPI program has gone. The task may be a script that goes on."""
        if self._inside.get(task) == protocol:
            note = f"task {task} on {self._host} left without MPI_Finalize"
            self._post(0, "deserted", task, note)

    def on_exit(self, task: int, wait_status: int) -> None:
        how = describe_exit(task, self._host, wait_status)
        if task in self._inside and wait_status:
            self._post(0, "lost", task, f"{how} before MPI_Finalize", wait_status)
        elif task in self._inside:
            self.hang_up(task, self._inside[task])
        elif (joins := self._joins[task]) < self._fewest_joins:
            self._fewest_joins = joins
            self._post(0, "ended", joins, how, wait_status)
        self._inside.pop(task, None)


class Absences:
    """The first shell's view of all tasks."""

    def __init__(self, loop: Loop, fail: Fail) -> None:
        self._loop, self._fail = loop, fail
        self._deserter: int | None = None
        self._desertion = ""
        self._most_joins = 0  # Of a task that waits.
        self._absent = math.inf, "", 0  # The joins, note and wait status of the task with fewest.

    def on_message(self, message: Message) -> None:
        match message:
            case "lost", task, note, wait_status:
                is_cause = self._deserter in (None, task)
                self._fail(note if is_cause else f"{self._desertion}, and then {note}", wait_status)
            case "deserted", task, note if self._deserter is None:
                self._deserter, self._desertion = task, note
                self._loop.after(_DESERTED_S, self._on_deserted)
            case "ended", joins, note, wait_status if joins < self._absent[0]:
                self._absent = joins, note, wait_status
            case "waiting", joins:
                self._most_joins = max(self._most_joins, joins)
        joins, note, wait_status = self._absent
        if joins < self._most_joins:
            self._fail(f"{note} before MPI_Init, where others wait for it", wait_status or _FAILED)

    def _on_deserted(self) -> None:
        self._fail(self._desertion, _FAILED)

    def on_last_exit(self) -> None:
        self._loop.cancel(self._on_deserted)
