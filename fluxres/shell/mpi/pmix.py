"""The shell's side of PMIx: a port for the tasks, behind which a server starts at the first call.

To start libpmix costs more than most jobs without MPI take in all. So the shell listens in its
place, and relays each connection to `pmix_server`, a process that it forks when a task connects.

To that process:
    "fenced", data              The result of the oldest fence.
    "fetch", task, asker        Another node wants what a task has published.
    "fetched", ticket, status, data
    "noted"                     The answer to "finalize". The task waits for it.

From it:
    "ready", port  or  "failed", why
    "fence", data
    "finalize", task
    "abort", task, code, text
    "post", node, message       A "fetch" or "fetched" for another node.
"""

import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable

from fluxres.process import tree
from fluxres.shell import tmpdir
from fluxres.shell.channel import Channel
from fluxres.shell.loop import Loop
from fluxres.shell.mpi.exchange import Exchange, Post
from fluxres.shell.mpi.libpmix import PATH_VARIABLE
from fluxres.shell.mpi.members import Members
from fluxres.shell.mpi.relay import Relay
from fluxres.shell.plan import PMIX_SERVER_NAME, Message, Plan

_LOOPBACK = "127.0.0.1"
_MAX_HELLO_BYTES = 4096
_SPARE_CONNECTIONS = 16  # Beyond one for each task, of those that have yet to say who they are.
# What PMIx_server_setup_fork would set. Clients pick the newest of these versions that they know.
_URI_VARIABLES = [f"PMIX_SERVER_URI{version}" for version in ("21", "3", "4", "41")]
_SETTINGS = {"PMIX_SECURITY_MODE": "native", "PMIX_GDS_MODULE": "hash"}
# Open MPI's files have names that would clash between ranks that share a machine.
_FOLDER_VARIABLES = [
    "PMIX_SERVER_TMPDIR",
    *(
        f"OMPI_MCA_{name}_backing_directory"
        for name in ("btl_vader", "btl_sm", "osc_sm", "osc_rdma")
    ),
]


def folder_of(shell_pid: int) -> str:
    """The start of the name of a shell's folder in memory."""
    return f"/dev/shm/fluxres-{shell_pid}-"


class PmixGateway:
    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        members: Members,
        exchange: Exchange,
        post: Post,
        fail: Callable[[str], None],
    ) -> None:
        assert plan.mpi is not None
        self._loop, self._mpi, self._members, self._exchange = loop, plan.mpi, members, exchange
        self._post, self._fail = post, fail
        self._library = plan.environment.get(PATH_VARIABLE, "")
        self._tasks = {task.number for task in plan.tasks}
        self._folder = ""
        self._listener: socket.socket | None = None
        self._variables: dict[str, str] = {}
        self._strangers: list[Relay] = []  # Connections that have not named a task, oldest first.
        self._relays: dict[Relay, int] = {}  # Connections that have, each with its task.
        self._server: Channel | None = None
        self._server_pid = self._server_port = 0
        self._unsent: list[Message] = []
        self._is_over = False

    def add(self, task: int) -> dict[str, str]:
        """Returns the task's variables. Raises OSError."""
        if self._listener is None:
            self._listener = socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN)
            self._listener.setblocking(False)
            self._loop.watch(self._listener.fileno(), self._accept)
            self._folder = folder_of(os.getpid()) + os.urandom(4).hex()
            os.mkdir(self._folder, 0o700)
            port = self._listener.getsockname()[1]
            uri = f"{PMIX_SERVER_NAME}.{self._mpi.node};tcp4://{_LOOPBACK}:{port}"
            self._variables = _SETTINGS | dict.fromkeys(_URI_VARIABLES, uri)
            self._variables |= dict.fromkeys(_FOLDER_VARIABLES, self._folder)
        return self._variables | {"PMIX_NAMESPACE": self._mpi.name, "PMIX_RANK": str(task)}

    def _accept(self) -> None:
        assert self._listener is not None
        try:
            client = self._listener.accept()[0]
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            self._loop.watch(self._listener.fileno())
            self._fail(f"cannot serve PMIx: {error.strerror}")
            return
        self._strangers.append(Relay(self._loop, client, self._identify, self._on_closed))
        if len(self._strangers) > len(self._tasks) + _SPARE_CONNECTIONS:
            self._strangers.pop(0).close()

    def _identify(self, relay: Relay, hello: bytes) -> None:
        """A client's first message has its namespace, which only the job knows, and its rank."""
        rank = hello.partition(self._mpi.name.encode() + b"\0")[2][:4]
        if relay in self._strangers and len(rank) == 4 and int.from_bytes(rank) in self._tasks:
            self._strangers.remove(relay)
            self._relays[relay] = int.from_bytes(rank)
            self._members.join(self._relays[relay], "pmix")
            self._start_server()
            self._connect([relay])
        elif len(hello) > _MAX_HELLO_BYTES:
            relay.close()
            self._on_closed(relay)

    def _on_closed(self, relay: Relay) -> None:
        if relay in self._strangers:
            self._strangers.remove(relay)
        elif (task := self._relays.pop(relay)) not in self._relays.values():
            self._members.hang_up(task, "pmix")

    def _start_server(self) -> None:
        if self._server or self._is_over:
            return
        try:
            ours, theirs = socket.socketpair()
            self._server = Channel(self._loop, ours.detach())
            self._server.on_message = self._on_server_message
            with theirs:
                self._server_pid = tree.fork(lambda: self._become_server(theirs.fileno()))
        except OSError as error:
            self._fail(f"cannot start a PMIx server: {error.strerror}")

    def _become_server(self, fd: int) -> int:
        """It keeps none of the shell's descriptors, and lasts through the tasks' grace period."""
        gc.freeze()  # No socket of the shell's may be collected, and close a number in new use.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.dup2(fd, 0)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        from fluxres.shell.mpi.pmix_server import serve

        return serve(socket.socket(fileno=0), self._mpi, self._folder, self._library)

    def _connect(self, relays: list[Relay]) -> None:
        """A task is left waiting if this fails: Open MPI 5 would take a refusal to start alone."""
        try:
            for relay in relays if self._server_port else ():
                relay.attach(socket.create_connection((_LOOPBACK, self._server_port)))
        except OSError as error:
            self._fail(f"cannot reach the PMIx server: {error.strerror}")

    def _on_server_message(self, message: Message) -> None:
        server = self._server
        assert server is not None
        match message:
            case "ready", port:
                self._server_port = port
                self._connect(list(self._relays))
                self._pass_on()
            case "failed", why:
                self._fail(why)
            case "fence", data:
                self._exchange.gather("pmix", data, lambda result: server.send("fenced", result))
            case "finalize", task:
                self._members.finalize(task)
                server.send("noted")
            case "abort", task, code, text:
                self._members.abort(task, code, text)
            case "post", node, onward:
                self._post(node, *onward)
            case ("closed",):
                self._server_pid = 0
                self._fail("its PMIx server died")

    def on_message(self, message: Message) -> None:
        """From another shell."""
        if message[0] in ("fetch", "fetched"):
            self._unsent.append(message)
            self._pass_on()

    def _pass_on(self) -> None:
        """Another node may ask for a task's data before the task has connected."""
        while self._server and self._server_port and self._unsent:
            self._server.send(*self._unsent.pop(0))

    def stop_server(self) -> None:
        """The tasks have exited. The shell would otherwise wait for the server as for a daemon."""
        self._is_over = True
        if self._server:
            self._server.close()
        with contextlib.suppress(ChildProcessError):
            if self._server_pid and not os.waitpid(self._server_pid, os.WNOHANG)[0]:
                os.kill(self._server_pid, signal.SIGKILL)
                os.waitpid(self._server_pid, 0)
        self._server_pid = 0

    def close(self) -> None:
        self.stop_server()
        for relay in (*self._strangers, *self._relays):
            relay.close()
        if self._listener:
            self._loop.watch(self._listener.fileno())
            self._listener.close()
            tmpdir.remove(self._folder)
