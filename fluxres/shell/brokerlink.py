"""A shell's link to its broker, which in a system instance outlasts a restart of that broker.

The shell holds on to each run's reports until the broker says that rank 0 has stored them. If the
broker goes away, the shell waits for the next one, and gives it those reports again. A broker may
be upgraded meanwhile, so a change to these messages that is no addition needs a new PROTOCOL.

To the shell, besides the messages of `plan`:
    "patience", seconds, path       How long to wait for a later broker, at the socket of `path`.
    "hold", key, note, released, message...     Begins a run. `released` are the keys to forget.
    "noted", note, message...       The run's note changes, in one step with the message.
    "disown"                        This broker never got to work: wait as if it had not come.
    "exit"                          End the job, if there is one, and wait for no broker.

To a later broker, first of all:
    "held", PROTOCOL, runs          Each run is its key, its note, and its reports with their times.

A note is what a later broker needs to know of a run. The shell does not look into it.
"""

from collections.abc import Callable
from typing import Protocol

from fluxres.shell.channel import Connection
from fluxres.shell.loop import Callback
from fluxres.shell.plan import Message

PROTOCOL = 1

_CHECK_S = 1.0


class Timers(Protocol):
    def after(self, delay_s: float, callback: Callback) -> None: ...


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...


class Listener(Protocol):
    """The socket at which later brokers find this shell."""

    def accept(self, on_broker: Callable[[Connection], None]) -> None:
        """Call `on_broker` once, when one has connected."""

    def is_removed(self, path: str) -> bool: ...


class _HeldRun:
    def __init__(self, note: object) -> None:
        self.note = note
        self.reports: dict[str, tuple[float, Message]] = {}  # The latest of each kind.


class BrokerLink:
    """`on_message` gets what `plan` lists, and at last ("closed", why): no broker will come."""

    def __init__(
        self,
        broker: Connection,
        listener: Listener,
        timers: Timers,
        clock: Clock,
        on_message: Callable[[Message], None],
    ) -> None:
        self._listener, self._timers, self._clock = listener, timers, clock
        self._on_message = on_message
        self._runs: dict[object, _HeldRun] = {}
        self._latest: _HeldRun | None = None
        self._patience_s, self._path = 0.0, ""
        self._give_up_at: float | None = None  # Set while no broker has adopted this shell.
        self._last_give_up_at: float | None = None
        self._broker, broker.on_message = broker, self._receive

    def send(self, *message: object) -> None:
        if self._latest and message[0] != "warning":
            self._latest.reports[str(message[0])] = self._clock.time(), message
        self._broker.send(*message)
        if self._give_up_at is not None and message[0] == "done":
            self._timers.after(0, self._check_patience)  # A job's end cancels every timer.

    def _receive(self, message: Message) -> None:
        match message:
            case "hold", key, note, released, *start:
                for earlier in released:
                    self._runs.pop(earlier, None)
                self._latest = self._runs[key] = _HeldRun(note)
                self._on_message(start)
            case "noted", note, *order if self._latest:
                self._latest.note = note
                if order[0] == "input":
                    self._latest.reports.pop("taken", None)
                self._on_message(order)
            case "patience", seconds, path:
                self._patience_s, self._path = seconds, path
                self._give_up_at, self._last_give_up_at = None, self._give_up_at
            case ("disown",):
                self._give_up_at = self._last_give_up_at
            case ("closed",) if self._patience_s:
                if self._give_up_at is None:
                    self._give_up_at = self._clock.monotonic() + self._patience_s
                self._listener.accept(self._greet)
                self._check_patience()
            case ("closed" | "exit",):
                self._give_up("its broker has stopped")
            case _:
                self._on_message(message)

    def _greet(self, broker: Connection) -> None:
        self._broker, broker.on_message = broker, self._receive
        runs = [(key, run.note, list(run.reports.values())) for key, run in self._runs.items()]
        broker.send("held", PROTOCOL, runs)

    def _check_patience(self) -> None:
        if self._give_up_at is None:
            return
        if (left_s := self._give_up_at - self._clock.monotonic()) <= 0:
            self._give_up(f"its broker was not back within {self._patience_s:g}s")
        elif self._listener.is_removed(self._path):
            self._give_up("its broker stopped, and that broker's rundir was removed")
        else:
            self._timers.after(min(left_s, _CHECK_S), self._check_patience)

    def _give_up(self, why: str) -> None:
        self._patience_s, self._give_up_at = 0.0, None
        self._on_message(("closed", why))
