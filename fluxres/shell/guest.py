"""Runs a guest's job, in a second shell that the root service starts as the job's user.

This shell stays the owner's, and stands between the broker and that one. The user can make their
shell say anything, or nothing. So each of its messages is checked, its output is written here, and
the root service is told to kill it when it is overdue. Only the root service says that it is dead.

Beyond the messages of `plan`, the guest's shell sends ("output", stream, task, data).
"""

import contextlib
import errno
import os
import signal
import socket
from collections.abc import Callable
from functools import partial

import msgpack

from fluxres.imp import protocol, supervisor
from fluxres.model.document import Field
from fluxres.model.errors import describe
from fluxres.process import tree
from fluxres.shell.channel import Channel
from fluxres.shell.loop import Callback, Loop
from fluxres.shell.plan import GuestPlan, Message, Plan, Result
from fluxres.shell.spool import WINDOW_BYTES, KeptSpool, Spool
from fluxres.wire.jobio import OUTPUT_HEADER, STDERR, STDOUT

_ANSWER_S = 30.0  # For the root service.
_OVERDUE_S = 15.0  # Past its grace period, a shell that is ending has this long.
_EXIT_S = 3.0
_MAX_MESSAGE_BYTES = 2**20
_MAX_UNSENT_BYTES = 32 * 2**20
_MAX_UNPACED_BYTES = 64 * 2**20  # When its tasks end, a shell empties their pipes at once.
_MAX_TEXT_CHARS = 4096
_EXCEPTIONS = ("timeout", "exec", "oom", "output", "task-exit", "node-failure")
_KILLED = Result(signal.SIGKILL, 128 + signal.SIGKILL)


class GuestJob:
    """To its shell, this is a `Job`."""

    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        tell_broker: Callable[..., None],
        on_done: Callable[[Result], None],
    ) -> None:
        self._loop, self._plan, self._tell_broker, self._on_done = loop, plan, tell_broker, on_done
        self._service = socket.socket(socket.AF_UNIX)
        self._spool: Spool | None = None
        self._kept: KeptSpool | None = None
        self._told: set[str] = set()  # The kinds of message that may come only once.
        self._output_bytes, self._allowed_bytes = 0, WINDOW_BYTES
        self._awaited_takes = 0
        self._last_words = ""
        self._result: Result | None = None
        self._is_ending = self._has_verdict = False
        self._is_open = True  # The channel.

    def start(self) -> None:
        assert self._plan.guest
        try:
            fd = self._have_shell_started(self._plan.guest)
        except (OSError, ValueError) as error:
            self._tell_broker("raised", "exec", describe(error), 126 << 8)
            self._service.close()
            self._on_done(Result())
            return
        self._channel = Channel(self, fd, _MAX_MESSAGE_BYTES)
        self._channel.on_message = self._on_guests_message
        self._channel.send_bytes(len(order := self._plan.guest.order).to_bytes(4) + order)
        self._loop.watch(self._service.fileno(), self._on_verdict)
        self._set_limit(self._plan.time_left_s)

    def _have_shell_started(self, guest: GuestPlan) -> int:
        plan = self._plan
        limits = {"memory_bytes": plan.memory_bytes, "cpus": [*plan.cpus]}
        limits["hidden"] = [*plan.other_gpus]
        if guest.signed:
            self._service.settimeout(_ANSWER_S)
            try:
                self._service.connect(guest.imp_socket)
            except OSError as error:
                raise protocol.unreachable(guest.imp_socket, error) from None
            self._read_answer()
            protocol.send(self._service, {"shell": guest.signed, "limits": limits})
        elif os.geteuid() == 0:
            self._service.close()
            self._service, theirs = socket.socketpair()
            with theirs:
                user = supervisor.user_of(guest.userid, 1)
                tree.fork(
                    partial(
                        _supervise,
                        theirs,
                        partial(supervisor.supervise, theirs, user, b"", Field(limits)),
                    )
                )
        else:
            raise OSError(errno.EPERM, "the job is not signed: submit it again")
        answer, fds = self._read_answer()
        for warning in answer["warnings"]:
            self._tell_broker("warning", warning)
        os.set_inheritable(fds[0], False)
        return fds[0]

    def _read_answer(self) -> tuple[protocol.Json, list[int]]:
        """Byte by byte, so that the next answer stays in the socket. Answers are short."""
        line, fds = b"", list[int]()
        while not line.endswith(b"\n") and (got := socket.recv_fds(self._service, 1, 1))[0]:
            line, fds = line + got[0], fds + got[1]
        return protocol.decode_answer(line), fds

    def watch(self, fd: int, read: Callback | None = None, write: Callback | None = None) -> None:
        """For the channel, whose bytes may be no message at all."""

        def guarded() -> None:
            try:
                if read:
                    read()
            except (ValueError, TypeError, msgpack.UnpackException):
                self._expel("it sent what no shell sends")

        self._loop.watch(fd, guarded if read else None, write)

    def _on_guests_message(self, message: Message) -> None:
        match message:
            case "output", int(stream), int(task), bytes(data) if stream in (STDOUT, STDERR):
                self._write(stream, task % self._plan.size, data)
            case ("taken",):
                if self._awaited_takes:
                    self._awaited_takes -= 1
                    self._tell_broker("taken")
            case "started", str(path), tuple(endpoint) if _are_texts(path, *endpoint):
                self._pass_once(message)
            case "moved", str(path) if _are_texts(path):
                self._pass_once(message)
            case "failed", int(task), int(rank), str(host), int(status) if _are_texts(host):
                self._pass_once(("failed", task % 2**31, rank % 2**31, host, _wait_status(status)))
            case "raised", str(kind), str(note), int(status) if kind in _EXCEPTIONS:
                self._raise(kind, note[:_MAX_TEXT_CHARS], _wait_status(status))
            case "warning", str(text):  # The owner's log is not the guest's to fill.
                self._last_words = text[-_MAX_TEXT_CHARS:]
            case "done", (int(wait_status), int(status), int(peak), float(cpu_s), _), _:
                usage = min(max(peak, 0), 2**50), cpu_s if 0 <= cpu_s < 2**40 else 0.0
                self._result = Result(_wait_status(wait_status), status % 256, *usage)
                self._close_channel()
            case ("closed",):
                self._close_channel()
            case _:
                raise ValueError("no such message")

    def _pass_once(self, message: Message) -> None:
        if message[0] not in self._told:
            self._told.add(message[0])
            self._tell_broker(*message)

    def _write(self, stream: int, task: int, data: bytes) -> None:
        if not data:  # Such records would take up room, and count toward no limit.
            raise ValueError("the output is empty")
        self._output_bytes += OUTPUT_HEADER.size + len(data)
        if self._output_bytes > self._allowed_bytes + _MAX_UNPACED_BYTES:
            self._expel("it wrote more than its reader had room for")
            return
        try:
            spool = self._kept or self._spool or self._open_spool()
        except OSError as error:
            self._on_write_error(error.filename, error)
            return
        spool.write(stream, task, data)
        if self._kept and self._allowed_bytes - self._output_bytes < WINDOW_BYTES // 2:
            self.on_message(("allow", self._output_bytes + WINDOW_BYTES))

    def _open_spool(self) -> Spool | KeptSpool:
        plan = self._plan
        if not plan.spool_path:
            raise ValueError("this shell has no output for a client")
        self._spool = Spool(plan.spool_path, self._tell_broker, self._on_write_error)
        if plan.keep_bytes:
            os.makedirs(os.path.dirname(plan.spool_path), 0o700, exist_ok=True)
            self._kept = KeptSpool(self._spool, plan.keep_bytes)
        return self._kept or self._spool

    def _on_write_error(self, path: str, error: OSError) -> None:
        self.fail("output", f"cannot write {path}: {error.strerror}")

    def on_message(self, message: Message) -> None:
        """From the broker."""
        match message:
            case "limit", left_s:
                self._set_limit(left_s)
            case "allow", size_bytes:
                self._allowed_bytes = size_bytes
            case "input", _:
                self._awaited_takes += 1
            case ("end",):
                self._await_end()
        self._channel.send(*message)
        if self._channel.unsent_bytes > _MAX_UNSENT_BYTES:
            self._expel("it did not read its orders")

    def fail(self, kind: str, note: str, wait_status: int = 0) -> None:
        self._raise(kind, note, wait_status)
        self._channel.send("end")

    def _raise(self, kind: str, note: str, wait_status: int = 0) -> None:
        if not self._is_ending:
            self._tell_broker("raised", kind, note, wait_status)
        self._await_end()

    def _await_end(self) -> None:
        if not self._is_ending:
            self._is_ending = True
            self._loop.after(self._plan.grace_s + _OVERDUE_S, self._on_overdue)

    def _set_limit(self, left_s: float | None) -> None:
        """The guest's shell keeps the limit too, and so is first."""
        self._loop.cancel(self._on_time_limit)
        if left_s is not None:
            self._loop.after(left_s + _EXIT_S, self._on_time_limit)

    def _on_time_limit(self) -> None:
        if self._result is None:
            self.fail("timeout", "")

    def _on_overdue(self) -> None:
        """It is not `_kill` itself, since the loop has only one timer for each callback."""
        self._kill()

    def _expel(self, why: str) -> None:
        self._raise("exec", f"its shell was killed: {why}")
        self._kill()

    def _close_channel(self) -> None:
        """The guest's shell exits at that, if it is what it should be."""
        if self._is_open:
            self._is_open = False
            self._channel.close()
            self._loop.after(_EXIT_S, self._kill)
            if self._has_verdict:
                self._loop.after(0, self._on_verdict)

    def _kill(self) -> None:
        self._close_channel()
        with contextlib.suppress(OSError):
            self._service.shutdown(socket.SHUT_WR)

    def _on_verdict(self) -> None:
        """The shell's last messages may still be in the channel, so the end waits for those."""
        self._loop.watch(self._service.fileno())
        if self._is_open:
            self._has_verdict = True
            self._loop.after(_EXIT_S, self._kill)  # A process outside the job may hold it open.
            return
        try:
            verdict = self._read_answer()[0]
        except OSError as error:
            # A refusal says that the shell never ran. After a hang-up, nothing is known.
            verdict = {"all_dead": error.errno != errno.ECONNRESET, "ran_out": False}
            self._raise("exec", describe(error), 126 << 8)
        if verdict["ran_out"]:
            self._raise("oom", "")
        elif self._result is None:
            self._raise("exec", f"its shell died. {self._last_words}".strip(". \n"))
        self._service.close()
        self._close_spool()
        self._on_done((self._result or _KILLED)._replace(all_dead=verdict["all_dead"]))

    def _close_spool(self) -> None:
        if self._plan.keep_bytes and self._plan.spool_path and not self._spool:
            with contextlib.suppress(OSError):  # An empty file says that nothing was written.
                self._open_spool()
        if spool := self._kept or self._spool:
            spool.close()

    def reap(self) -> None:
        tree.reap()


def _supervise(connection: socket.socket, supervise: Callable[[], None]) -> int:
    """In an instance that runs as root, a child of this shell does the root service's work."""
    os.closerange(3, connection.fileno())
    os.closerange(connection.fileno() + 1, 2**31 - 1)
    os.setsid()
    with contextlib.suppress(ConnectionError):
        supervise()
    return 0


def _are_texts(*values: object) -> bool:
    return len(values) <= 8 and all(type(v) is str and len(v) <= _MAX_TEXT_CHARS for v in values)


def _wait_status(number: int) -> int:
    """A status that `os.waitstatus_to_exitcode` can read."""
    return number & 0xFF if 0 < number & 0x7F < 0x7F else number & 0xFF00
