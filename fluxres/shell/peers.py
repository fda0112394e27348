"""The links between the shells of a job of several nodes.

The first shell is the leader, and every other shell links to it directly. No broker is on the way,
so the job prints, reads and ends as usual while rank 0 is away.

To the leader:
    "hello", node, host
    "output", stream, task, data
    "exit", task, rank, host, wait status      Only the node's first exit and its first failure.
    "mpi", node, message    For the MPI world of that node, which may be another follower.
    "taken"                 Its tasks have had the last piece of stdin.
    "end"                   The job must end.
    "done"                  Its processes are gone, and all their output was sent.

To a follower:
    "welcome", name         The name of the job's MPI world, if it has one.
    "credit", bytes         The leader has written this much more of its output.
    "input", data
    "mpi", message
    "end"
    "bye"                   The answer to "done".
"""

import contextlib
import os
import socket
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from fluxres.shell.channel import Channel, Connection
from fluxres.shell.files import Sink
from fluxres.shell.loop import Loop
from fluxres.shell.plan import LinkPlan, Message, Piece

JOIN_TIMEOUT_S = 20.0

_WINDOW_BYTES = 2**18  # Of a follower's output that the leader has yet to write.
_CUT = "so the job's output may be cut"


class LinkedJob(Protocol):
    """What the links do to the job."""

    def end(self) -> None: ...

    def fail(self, kind: str, note: str, wait_status: int = 0) -> None: ...

    def on_progress(self) -> None: ...

    def on_mpi_message(self, message: Message) -> None: ...


class Leader:
    """Raises OSError if it cannot listen."""

    def __init__(
        self,
        loop: Loop,
        plan: LinkPlan,
        job: LinkedJob,
        sinks: dict[int, Sink],
        on_exit: Callable[[int, int, str, int], None],
        on_taken: Callable[[], None],
    ) -> None:
        self._job, self._sinks, self._on_exit, self._on_taken = job, sinks, on_exit, on_taken
        self._awaited = plan.followers  # How many have yet to join.
        self._hosts: dict[Connection, str] = {}  # The followers that have joined and are not done.
        self._owed: dict[Connection, int] = {}  # Credit that waits for room in a sink.
        self._feeding: set[Connection] = set()
        self._input: Piece | None = None  # A piece that waits for all to join.
        self._is_ending, self._is_loose = False, plan.is_loose
        self.world_name = ""
        self._by_node: dict[int, Connection] = {}
        self._unposted: dict[int, list[Message]] = {}  # For the nodes that have yet to join.
        self._listener = listen(loop, plan, self._accept)
        self.endpoint = self._listener.endpoint

    @property
    def is_done(self) -> bool:
        """A follower that has not joined by the time that the job ends starts no task."""
        is_waited_for = self._hosts and (self._is_ending or not self._is_loose)
        return not is_waited_for and (self._is_ending or not self._awaited)

    @property
    def unfinished_host(self) -> str:
        return next(iter(self._hosts.values()), "")

    def _accept(self, follower: Connection) -> None:
        follower.on_message = partial(self._on_message, follower)

    def _on_message(self, follower: Connection, message: Message) -> None:
        match message:
            case "hello", node, host:
                self._awaited -= 1
                self._hosts[follower], self._by_node[node] = host, follower
                follower.send(*(["end"] if self._is_ending else ["welcome", self.world_name]))
                self._send_input()
                for waiting in self._unposted.pop(node, ()):
                    self.post(node, waiting)
            case "mpi", node, onward:
                self.post(node, onward)
            case "output", stream, task, data:
                if sink := self._sinks.get(stream):
                    sink.write(stream, task, data)
                self._owed[follower] = self._owed.get(follower, 0) + len(data)
                self._job.on_progress()
            case "exit", task, rank, host, wait_status if not self._is_ending:
                self._on_exit(task, rank, host, wait_status)
            case ("taken",):
                self._note_taken(follower)
            case ("end",):
                self._job.end()
            case ("done",):
                follower.send("bye")
                self._remove(follower)
            case ("closed",) if self._is_loose:  # Rank 0 judges the loss of a node.
                self._remove(follower)
            case ("closed",) if host := self._hosts.get(follower):
                self._job.fail("node-failure", f"the link to its shell on {host} broke, {_CUT}")
                self._remove(follower)

    def post(self, node: int, message: Message) -> None:
        if not node:
            self._job.on_mpi_message(message)
        elif follower := self._by_node.get(node):
            follower.send("mpi", message)
        else:
            self._unposted.setdefault(node, []).append(message)

    def _remove(self, follower: Connection) -> None:
        self._hosts.pop(follower, None)
        self._owed.pop(follower, None)
        self._note_taken(follower)
        self._job.on_progress()

    def give_credit(self) -> None:
        if not any(sink.is_full for sink in self._sinks.values()):
            while self._owed:
                follower, size = self._owed.popitem()
                follower.send("credit", size)

    def feed(self, data: Piece) -> None:
        """`on_taken` is called once every follower has taken this."""
        self._input = data
        self._send_input()

    def _send_input(self) -> None:
        if self._input is not None and not self._awaited:
            data, self._input, self._feeding = self._input, None, set(self._hosts)
            for follower in self._feeding:
                follower.send("input", data)
            if not self._feeding:
                self._on_taken()

    def _note_taken(self, follower: Connection) -> None:
        if follower in self._feeding:
            self._feeding.remove(follower)
            if not self._feeding:
                self._on_taken()

    def end(self) -> None:
        self._is_ending = True
        for follower in self._hosts:
            follower.send("end")

    def close(self) -> None:
        self._listener.close()


class Follower:
    """Also the `Sink` for the output that the leader writes."""

    def __init__(
        self,
        loop: Loop,
        plan: LinkPlan,
        host: str,
        job: LinkedJob,
        on_welcome: Callable[[str], None],
        on_input: Callable[[Piece], None],
    ) -> None:
        self.is_done = False
        self._loop, self._address, self._job = loop, plan.endpoint[0], job
        self._on_welcome, self._on_input = on_welcome, on_input
        self._credit_bytes, self._is_loose = _WINDOW_BYTES, plan.is_loose
        self._has_joined = self._has_exit = self._has_failure = self._has_said_done = False
        self._leader: Connection | None = None
        try:
            self._leader = connect(loop, plan.endpoint)
        except OSError:
            loop.after(0, self._give_up)
        else:
            self._leader.on_message = self._on_message
            self._leader.send("hello", plan.node, host)
            loop.after(JOIN_TIMEOUT_S, self._give_up)

    @property
    def is_full(self) -> bool:
        return self._credit_bytes <= 0 and not self.is_done

    def send(self, *message: object) -> None:
        if self._leader:
            self._leader.send(*message)

    def post(self, node: int, message: Message) -> None:
        self.send("mpi", node, message)

    def write(self, stream: int, task: int, data: bytes) -> None:
        self._credit_bytes -= len(data)
        self.send("output", stream, task, data)

    def on_exit(self, task: int, rank: int, host: str, wait_status: int) -> None:
        if not self._has_exit or (wait_status and not self._has_failure):
            self._has_exit, self._has_failure = True, bool(wait_status)
            self.send("exit", task, rank, host, wait_status)

    def _on_message(self, message: Message) -> None:
        match message:
            case "welcome", world_name:
                self._has_joined = True
                self._loop.cancel(self._give_up)
                self._on_welcome(world_name)
            case "credit", size:
                self._credit_bytes += size
                self._job.on_progress()
            case "input", data:
                self._on_input(data)
            case "mpi", inner:
                self._job.on_mpi_message(inner)
            case ("end",):
                self._job.end()
            case (("bye" | "closed"),) if self._has_said_done:  # The leader knows if it lacks any.
                self.close()
                self._job.on_progress()
            case ("closed",):
                self._give_up()

    def _give_up(self) -> None:
        self.close()
        if self._has_joined and self._is_loose:  # The first node's shell says how the job ended.
            self._job.end()
        elif self._has_joined:
            self._job.fail("node-failure", f"the link to the shell of its first node broke, {_CUT}")
        else:
            self._job.fail(
                "exec",
                f"cannot reach the shell of the job's first node at {self._address}: let nodes "
                "connect to each other, on the ports of tbon.shell-ports if that is set",
            )
        self._job.on_progress()

    def end(self) -> None:
        if not self._is_loose:
            self.send("end")

    def finish(self) -> None:
        """The node's processes are gone. `is_done` follows once the leader has all their output."""
        if not self._has_joined:
            self.close()
        elif not self._has_said_done:
            self._has_said_done = True
            self.send("done")

    def close(self) -> None:
        self.is_done = True
        self._loop.cancel(self._give_up)
        if self._leader:
            self._leader.close()
            self._leader = None


class Listener(Protocol):
    endpoint: Sequence[str]  # An address, and for tcp the job's public and secret key.

    def close(self) -> None:
        """Also closes the connections that it accepted."""


class _UnixListener:
    def __init__(self, loop: Loop, path: str, on_accept: Callable[[Connection], None]) -> None:
        self.endpoint: Sequence[str] = (path,)
        self._loop, self._on_accept = loop, on_accept
        self._socket = socket.socket(socket.AF_UNIX)
        self._channels: list[Channel] = []
        self._socket.bind(path)
        os.chmod(path, 0o600)
        self._socket.listen(socket.SOMAXCONN)
        self._socket.setblocking(False)
        loop.watch(self._socket.fileno(), self._accept)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._channels.append(Channel(self._loop, self._socket.accept()[0].detach()))
            self._on_accept(self._channels[-1])

    def close(self) -> None:
        self._loop.watch(self._socket.fileno())
        self._socket.close()
        with contextlib.suppress(OSError):
            os.unlink(self.endpoint[0])
        for channel in self._channels:
            channel.close()


def listen(loop: Loop, plan: LinkPlan, on_accept: Callable[[Connection], None]) -> Listener:
    """Raises OSError."""
    if plan.socket_path:
        return _UnixListener(loop, plan.socket_path, on_accept)
    from fluxres.shell.tcp import TcpListener

    return TcpListener(loop, plan, on_accept)


def connect(loop: Loop, endpoint: Sequence[str]) -> Connection:
    if len(endpoint) > 1:
        from fluxres.shell.tcp import TcpConnection

        return TcpConnection(loop, *endpoint)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(endpoint[0])
        return Channel(loop, link.detach())
