"""One broker's shells: it lends each to one run at a time, and adopts those of an earlier broker.

`fluxres.shell.brokerlink` is the other end, and lists the messages.
"""

import asyncio
import contextlib
import itertools
import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from fluxres.messages.exec import Key
from fluxres.modules.job_exec.forker import Forker
from fluxres.shell.brokerlink import PROTOCOL
from fluxres.shell.channel import Connection
from fluxres.shell.plan import Message, Plan

Listener = Callable[[Message], None]
"""Gets a shell's messages, up to "done" or else ("lost", note, whether all processes are dead)."""

Reports = Sequence[tuple[float, Message]]  # What a shell has said of a run, with the times.
Adopt = Callable[[Key, object, Reports, "Shell"], Listener]  # The second is the run's note.

_IDLE_S = 30.0  # After this, a shell that has had no job exits, unless it is the last.
_SUFFIX = ".shell"

_log = logging.getLogger("exec")


class Shell:
    """The broker's end of one shell. Its socket's file stays for as long as it holds a run."""

    def __init__(
        self, path: str, on_idle: Callable[["Shell"], None], on_gone: Callable[["Shell"], None]
    ) -> None:
        self.path, self._on_idle, self._on_gone = path, on_idle, on_gone
        self.listener: Listener | None = None
        self.held: set[Key] = set()  # The runs whose ends rank 0 has yet to store.
        self._released: list[Key] = []  # The shell is told with its next run.
        self._patience_s = 0.0
        self._has_hung_up = self._is_retiring = False
        self._verdict: tuple[bool, str] | None = None  # See `forker.OnExit`.

    def connect(self, connection: Connection) -> None:
        self._connection, connection.on_message = connection, self.on_message
        self.send = connection.send

    @property
    def is_usable(self) -> bool:
        return not self._has_hung_up and self._verdict is None

    def set_patience(self, patience_s: float) -> None:
        if patience_s != self._patience_s:
            self._patience_s = patience_s
            self.send("patience", patience_s, self.path)

    def hold(self, key: Key, note: object, plan: Plan) -> None:
        released, self._released = self._released, []
        self.held.add(key)
        self.send("hold", key, note, released, "start", plan)

    def release(self, key: Key) -> None:
        if key in self.held:
            self.held.remove(key)
            self._released.append(key)
            self._dismiss_if_unneeded()

    def retire(self) -> None:
        """It gets no other run, and exits once it is not needed."""
        self._is_retiring = True
        self._dismiss_if_unneeded()

    def _dismiss_if_unneeded(self) -> None:
        if self._is_retiring and not (self.held or self.listener):
            self.dismiss()

    def dismiss(self) -> None:
        self.send("exit")
        self.detach()
        with contextlib.suppress(OSError):
            os.unlink(self.path)

    def detach(self) -> None:
        self.listener = None
        self._connection.close()
        self._on_gone(self)

    def set_verdict(self, all_dead: bool, failure: str) -> None:
        self._verdict = all_dead, failure
        self._report_loss()

    def on_message(self, message: Message) -> None:
        listener = self.listener
        if message[0] == "closed":
            self._has_hung_up = True
            self._report_loss()
            return
        if message[0] == "done":
            self.listener = None
            if message[2] and self.is_usable and not self._is_retiring:
                self._on_idle(self)
            else:
                self.retire()
        if listener:
            listener(message)

    def _report_loss(self) -> None:
        if self._has_hung_up and self._verdict:
            listener, self.listener, (all_dead, failure) = self.listener, None, self._verdict
            self.retire()
            if listener:
                note = "its shell died, so the job's output may be cut"
                note = f"cannot start a shell: {failure}" if failure else note
                listener(("lost", note, all_dead))


class ShellPool:
    """`folder` is this rank's own. `patience_s` says how long shells wait for a later broker."""

    def __init__(self, folder: str, forker: Forker, patience_s: Callable[[], float]) -> None:
        self._folder, self._forker, self._patience_s = folder, forker, patience_s
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._shells: dict[Shell, None] = {}  # An ordered set.
        self._idle: deque[tuple[Shell, float]] = deque()  # With the time, oldest first.
        self._retiring: asyncio.TimerHandle | None = None
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        self._predecessors = {f"{folder}/{name}": None for name in names if name.endswith(_SUFFIX)}
        self._calling: dict[str, Connection] = {}  # By path: the shells that have yet to answer.
        self.has_adopted = asyncio.Event()  # Each earlier shell has been adopted, or is gone.

    def prepare(self) -> None:
        if not self._idle:
            self._put_back(self._fork())

    def start(self, key: Key, note: object, plan: Plan, listener: Listener) -> Shell:
        """Without a note, a later broker cannot adopt the run. Raises OSError."""
        while self._idle and not self._idle[-1][0].is_usable:
            self._idle.pop()[0].retire()
        shell = self._idle.pop()[0] if self._idle else self._fork()
        shell.listener = listener
        if note is None:
            shell.send("start", plan)
        else:
            shell.set_patience(self._patience_s())
            shell.hold(key, note, plan)
        return shell

    def _new_shell(self, path: str) -> Shell:
        return Shell(path, self._put_back, lambda shell: self._shells.pop(shell, None))

    def _keep(self, shell: Shell, connection: Connection) -> None:
        self._shells[shell] = None
        shell.connect(connection)
        shell.set_patience(self._patience_s())

    def _fork(self) -> Shell:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        name = f"{self._loop.time():.6f}-{next(self._numbers)}{_SUFFIX}"  # No other shell's.
        shell = self._new_shell(f"{self._folder}/{name}")
        self._keep(shell, self._forker.fork(shell.path, shell.set_verdict))
        return shell

    def _put_back(self, shell: Shell) -> None:
        self._idle.append((shell, self._loop.time()))
        if self._retiring is None and len(self._idle) > 1:
            self._retiring = self._loop.call_later(_IDLE_S, self._retire)

    def _retire(self) -> None:
        while len(self._idle) > 1 and self._idle[0][1] <= self._loop.time() - _IDLE_S:
            self._idle.popleft()[0].retire()
        is_more = len(self._idle) > 1
        self._retiring = self._loop.call_later(_IDLE_S / 4, self._retire) if is_more else None

    def adopt(self, on_run: Adopt, on_loss: Callable[[], None]) -> None:
        """Connect to each earlier shell. `on_loss` is called for one that has gone unheard."""

        def call(path: str) -> None:
            self._call(path, partial(on_answer, path), partial(on_gone, path))

        def on_answer(path: str, message: Message) -> None:
            if message[:2] == ("held", PROTOCOL):
                self._take_over(path, message[2], on_run)
                self._cross_off(path)
            elif message[0] == "held":
                text = "ending a shell that speaks protocol %s, as this version speaks only %d"
                _log.error(text, message[1], PROTOCOL)
                self._calling[path].send("exit")

        def on_gone(path: str) -> None:
            on_loss()
            with contextlib.suppress(OSError):
                os.unlink(path)
            self._cross_off(path)

        for path in list(self._predecessors):
            call(path)
        self._cross_off("")

    def _cross_off(self, path: str) -> None:
        self._predecessors.pop(path, None)
        if not self._predecessors:
            self.has_adopted.set()

    def _call(self, path: str, on_answer: Listener, on_gone: Callable[[], None]) -> None:
        """Connect to a shell's socket, and again after each hang-up, until that is refused."""

        def on_message(message: Message) -> None:
            if message[0] == "closed":
                del self._calling[path]
                self._call(path, on_answer, on_gone)
            else:
                on_answer(message)

        if connection := self._forker.connect(path):
            self._calling[path], connection.on_message = connection, on_message
        else:
            on_gone()

    def _take_over(
        self, path: str, runs: Sequence[tuple[Key, object, Reports]], on_run: Adopt
    ) -> None:
        """The shell may be of an older version, so it gets no new run."""
        shell, connection = self._new_shell(path), self._calling.pop(path)

        def on_message(message: Message) -> None:
            shell.on_message(message)
            if message[0] == "closed":  # Its fork server cannot tell this broker of its exit.
                self._call(path, lambda _: None, partial(shell.set_verdict, True, ""))

        self._keep(shell, connection)
        connection.on_message = on_message
        for key, note, reports in runs:
            shell.held.add(key)
            listener = on_run(key, note, reports, shell)
            if all(message[0] != "done" for _, message in reports):
                shell.listener = listener
        shell.retire()

    def disown(self) -> None:
        """A broker that fails at every start must not keep its shells waiting for ever."""
        for shell in self._shells:
            shell.send("disown")

    def close(self, *, for_good: bool) -> None:
        """Unless `for_good`, the shells that hold runs wait for a later broker."""
        if self._retiring:
            self._retiring.cancel()
        for connection in self._calling.values():
            if for_good:
                connection.send("exit")
            connection.close()
        for shell in list(self._shells):
            if shell.held and not for_good:
                shell.detach()
            else:
                shell.dismiss()
        self._forker.close()
