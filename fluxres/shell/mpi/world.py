"""One job's MPI world, as one of its shells serves it."""

from collections.abc import Callable

from fluxres.shell.loop import Loop
from fluxres.shell.mpi.exchange import Exchange, Post
from fluxres.shell.mpi.members import Absences, Members
from fluxres.shell.mpi.pmi import PmiServer
from fluxres.shell.mpi.pmix import PmixGateway
from fluxres.shell.plan import Message, Plan, TaskPlan


class World:
    """`post` sends to the job's other shells. `fail` takes a type, a note and a wait status."""

    def __init__(
        self, loop: Loop, plan: Plan, post: Post, fail: Callable[[str, str, int], None]
    ) -> None:
        assert plan.mpi is not None
        self._node, self._post_to_other, self._fail = plan.mpi.node, post, fail
        self._members = Members(loop, plan.tasks[0].host, self._post)
        self._absences = Absences(loop, self._on_lost_task)
        self._exchange = Exchange(loop, plan.mpi, plan.link, self._post, self._on_fault)
        parts = loop, plan, self._members, self._exchange
        self._pmi = PmiServer(*parts, self._on_fault)
        self._pmix = PmixGateway(*parts, self._post, self._on_fault) if plan.mpi.pmix else None
        self._running = 0

    def add(self, task: TaskPlan, theirs: list[int]) -> dict[str, str]:
        """The task's variables. `theirs` gets what to close once it has started. Raises OSError."""
        self._running += 1
        variables = self._pmi.add(task.number, theirs)
        return variables | self._pmix.add(task.number) if self._pmix else variables

    def _post(self, node: int, *message: object) -> None:
        if node == self._node:
            self.on_message(message)
        else:
            self._post_to_other(node, message)

    def on_message(self, message: Message) -> None:
        """From another shell. Each part knows its own kinds."""
        for part in (self._exchange, self._absences, self._pmix):
            if part:
                part.on_message(message)

    def _on_lost_task(self, note: str, wait_status: int) -> None:
        self._fail("task-exit", note, wait_status)

    def _on_fault(self, note: str) -> None:
        self._fail("exec", note, 1 << 8)

    def on_exit(self, task: TaskPlan, wait_status: int) -> None:
        self._running -= 1
        self._pmi.read(task.number)  # It may have aborted.
        self._members.on_exit(task.number, wait_status)
        if self._pmix and not self._running:
            self._pmix.stop_server()

    def on_last_exit(self) -> None:
        self._absences.on_last_exit()

    def close(self) -> None:
        for part in (self._pmi, self._pmix, self._exchange):
            if part:
                part.close()
