"""Serves the PMI-1 wire protocol (RFC 13) to this node's tasks, each on a socket of its own."""

import contextlib
import fcntl
import os
import re
import socket
from collections.abc import Callable
from functools import partial

from fluxres.shell.loop import Loop
from fluxres.shell.mpi.exchange import Exchange
from fluxres.shell.mpi.members import Members
from fluxres.shell.plan import Plan

MAX_KEY_BYTES, MAX_VALUE_BYTES = 64, 1024  # RFC 13 counts a closing NUL in these.
MAX_PUT_BYTES = 2**26  # Of all that a node's tasks put.

_MAX_LINE_BYTES = 4096
_LAST_FIELD = re.compile(b" (value|error_msg)=")
_LOWEST_FD = 10  # Shell scripts use those below as they like.
_INVALID_KEY, _INVALID_VALUE, _FAIL = 4, 6, -1
_UNSUPPORTED = {
    b"publish_name": b"publish_result",
    b"unpublish_name": b"unpublish_result",
    b"lookup_name": b"lookup_result",
}


def parse_request(line: bytes) -> dict[bytes, bytes]:
    """KEY=VALUE words. A value to put, or an abort's message, is the rest of the line."""
    head, *last = _LAST_FIELD.split(line, 1)
    pairs = [word.partition(b"=")[::2] for word in head.split()]
    return dict([*pairs, (last[0], last[1])] if last else pairs)


class PmiServer:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        members: Members,
        exchange: Exchange,
        fail: Callable[[str], None],
    ) -> None:
        assert plan.mpi is not None
        self._loop, self._members, self._exchange, self._fail = loop, members, exchange, fail
        self._size, self._local_size = plan.size, len(plan.tasks)
        self._sockets: dict[int, socket.socket] = {}  # By task.
        self._unread: dict[int, bytes] = {}
        self._values = {
            key.encode(): value.encode() if len(value) < MAX_VALUE_BYTES else b""
            for key, value in plan.mpi.values.items()
        }
        self._fresh: list[bytes] = []  # What was put since the last barrier: a line for each key.
        self._put_bytes = 0
        self._in_barrier: set[int] = set()
        self._answers = {
            b"get_maxes": b"maxes rc=0 kvsname_max=64 keylen_max=%d vallen_max=%d"
            % (MAX_KEY_BYTES, MAX_VALUE_BYTES),
            b"get_appnum": b"appnum rc=0 appnum=0",
            b"get_universe_size": b"universe_size rc=0 size=%d" % plan.size,
            b"get_my_kvsname": b"my_kvsname rc=0 kvsname=%b" % plan.mpi.name.encode(),
        }

    def add(self, task: int, theirs: list[int]) -> dict[str, str]:
        """Returns the task's variables. It inherits a descriptor, which is added to `theirs`."""
        self._sockets[task], other = socket.socketpair()
        with other:
            theirs.append(fcntl.fcntl(other, fcntl.F_DUPFD, _LOWEST_FD))
        self._sockets[task].setblocking(False)
        self._loop.watch(self._sockets[task].fileno(), partial(self.read, task))
        return {"PMI_FD": str(theirs[-1]), "PMI_RANK": str(task), "PMI_SIZE": str(self._size)}

    def read(self, task: int) -> None:
        try:
            data = self._sockets[task].recv(_MAX_LINE_BYTES)
        except (BlockingIOError, KeyError):
            return
        except OSError:
            data = b""
        *lines, self._unread[task] = (self._unread.get(task, b"") + data).split(b"\n")
        for line in lines:
            if answer := self._answer(task, parse_request(line)):
                self._send(task, answer)
        if len(self._unread[task]) > _MAX_LINE_BYTES:
            self._fail(f"task {task} sent a PMI request of over {_MAX_LINE_BYTES} bytes")
            self._close(task)
        elif not data:
            self._close(task)
            self._members.hang_up(task, "pmi")

    def _send(self, task: int, answer: bytes) -> None:
        """A task asks in lock-step, so its socket has room."""
        with contextlib.suppress(OSError, KeyError):
            self._sockets[task].send(b"cmd=%b\n" % answer)

    def _answer(self, task: int, request: dict[bytes, bytes]) -> bytes | None:
        match command := request.get(b"cmd", b""):
            case b"init":
                self._members.join(task, "pmi")
                return b"response_to_init rc=0 pmi_version=1 pmi_subversion=1"
            case b"put":
                return b"put_result rc=%d" % self._put(request)
            case b"get":
                if (value := self._values.get(request.get(b"key", b""))) is None:
                    return b"get_result rc=%d msg=key_not_found" % _INVALID_KEY
                return b"get_result rc=0 value=%b" % value
            case b"barrier_in":
                self._enter_barrier(task)
            case b"finalize":
                self._members.finalize(task)
                return b"finalize_ack rc=0"
            case b"abort":
                code, text = request.get(b"exitcode", b""), request.get(b"error_msg", b"")
                is_number = code.removeprefix(b"-").isdigit()
                self._members.abort(task, int(code) if is_number else 1, os.fsdecode(text))
            case _ if command in self._answers:
                return self._answers[command]
            case _ if command in _UNSUPPORTED:
                return b"%b rc=%d msg=not_supported" % (_UNSUPPORTED[command], _FAIL)
            case _ if request.get(b"mcmd") == b"spawn":
                self._fail(f"task {task} called MPI_Comm_spawn, which is not supported")
            case _:
                self._fail(f"task {task} sent a PMI request that is unknown: {command[:40]!r}")
        return None

    def _put(self, request: dict[bytes, bytes]) -> int:
        key, value = request.get(b"key", b""), request.get(b"value")
        if not 0 < len(key) < MAX_KEY_BYTES:
            return _INVALID_KEY
        if value is None or len(value) > MAX_VALUE_BYTES:
            return _INVALID_VALUE
        self._put_bytes += len(key) + len(value)
        if self._put_bytes > MAX_PUT_BYTES:
            return _FAIL
        self._values[key] = value
        self._fresh.append(b"%b %b\n" % (key, value))
        return 0

    def _enter_barrier(self, task: int) -> None:
        self._in_barrier.add(task)
        if len(self._in_barrier) == self._local_size:
            data, self._fresh, self._in_barrier = b"".join(self._fresh), [], set()
            self._exchange.gather("pmi", data, self._leave_barrier)

    def _leave_barrier(self, data: bytes) -> None:
        self._values.update(line.partition(b" ")[::2] for line in data.split(b"\n")[:-1])
        for task in self._sockets:
            self._send(task, b"barrier_out rc=0")

    def _close(self, task: int) -> None:
        self._loop.watch(self._sockets[task].fileno())
        self._sockets.pop(task).close()

    def close(self) -> None:
        for task in list(self._sockets):
            self._close(task)
