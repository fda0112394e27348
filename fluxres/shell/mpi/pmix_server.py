"""The process that runs the site's libpmix as a server for one job's tasks on one node.

It is apart from the shell, because the library starts threads and cannot be started twice. `pmix`
lists its messages. The library calls the `_on` methods from a thread of its own.
"""

import ctypes
import itertools
import os
import socket
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import partial
from typing import Any

from fluxres.shell import processes, tmpdir
from fluxres.shell.channel import pack, unpacker
from fluxres.shell.mpi import libpmix
from fluxres.shell.mpi.libpmix import NOT_SUPPORTED, SUCCESS, Library, Proc, Rank, infos
from fluxres.shell.plan import PMIX_SERVER_NAME, Message, MpiPlan

_Release = CFUNCTYPE(None, c_void_p)
_Done = CFUNCTYPE(None, c_int, c_void_p)
_Deliver = CFUNCTYPE(None, c_int, c_char_p, c_size_t, c_void_p, _Release, c_void_p)
_Fetched = CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_void_p)
_PROC, _ARRAY = POINTER(Proc), (c_void_p, c_size_t)
_Finalized = CFUNCTYPE(c_int, _PROC, c_void_p, _Done, c_void_p)
_Abort = CFUNCTYPE(c_int, _PROC, c_void_p, c_int, c_char_p, *_ARRAY, _Done, c_void_p)
_Fence = CFUNCTYPE(c_int, _PROC, c_size_t, *_ARRAY, *_ARRAY, _Deliver, c_void_p)
_Fetch = CFUNCTYPE(c_int, _PROC, *_ARRAY, _Deliver, c_void_p)


class _Module(ctypes.Structure):
    """pmix_server_module_t. The library refuses whatever has no function here."""

    _fields_ = (
        ("client_connected", c_void_p),
        ("client_finalized", _Finalized),
        ("abort", _Abort),
        ("fence_nb", _Fence),
        ("direct_modex", _Fetch),
        ("the_rest", c_void_p * 64),
    )


class Server:
    def __init__(self, send: Callable[..., None], library: Library, plan: MpiPlan) -> None:
        self._send, self._library, self._plan = send, library, plan
        self._node_of = dict(enumerate(_nodes_of_tasks(plan.task_map)))
        self._tasks_of_node: list[list[int]] = [[] for _ in plan.hosts]
        for task, node in self._node_of.items():
            self._tasks_of_node[node].append(task)
        self._tickets = itertools.count(1)
        # The library's callbacks that wait for the shell, each with its argument.
        self._fences: deque[tuple[Any, int]] = deque()
        self._finalizing: deque[tuple[Any, int]] = deque()
        self._fetches: dict[int, tuple[Any, int]] = {}
        self._askers: dict[int, Message] = {}  # The node and ticket of each "fetch" from outside.
        self._lent: dict[int, bytes] = {}  # Data that the library has yet to release.
        self._release, self._fetched = _Release(self._on_release), _Fetched(self._on_fetched)
        self._module = _Module(
            None,
            _Finalized(self._on_finalized),
            _Abort(self._on_abort),
            _Fence(self._on_fence),
            _Fetch(self._on_fetch),
        )

    def start(self, folder: str) -> int:
        """Returns the port that the library listens on. Raises OSError."""
        plan, call, name = self._plan, self._library.call, self._plan.name.encode()
        hosts, tasks = _unique(plan.hosts), self._tasks_of_node[plan.node]
        server: dict[str, libpmix.Plain] = {
            "pmix.srv.nspace": PMIX_SERVER_NAME,
            "pmix.srv.rank": Rank(plan.node),
            "pmix.srvr.tmpdir": folder,
            "pmix.sys.tmpdir": folder,
            "pmix.hname": hosts[plan.node],
        }
        call("server_init", byref(self._module), *infos(server))
        job = infos(self._describe_job(hosts, folder))
        call("server_register_nspace", name, len(tasks), *job, None, None)
        for task in tasks:
            client = byref(Proc(name, task))
            call("server_register_client", client, os.getuid(), os.getgid(), None, None, None)
        environment = POINTER(c_char_p)()
        call("server_setup_fork", byref(Proc(name, tasks[0])), byref(environment))
        variables = itertools.takewhile(bool, map(environment.__getitem__, itertools.count()))
        uri = next(text for text in variables if text.startswith(b"PMIX_SERVER_URI"))
        return int(uri.rpartition(b":")[2])

    def _describe_job(self, hosts: Sequence[str], folder: str) -> dict[str, libpmix.Plain]:
        size, lists = len(self._node_of), [",".join(map(str, t)) for t in self._tasks_of_node]
        return {
            "pmix.jobid": self._plan.name,
            "pmix.job.size": size,
            "pmix.univ.size": size,
            "pmix.max.size": size,
            "pmix.job.napps": 1,
            "pmix.appnum": 0,
            "pmix.nmap": ",".join(hosts),
            "pmix.pmap": ";".join(lists),
            "pmix.tmpdir": folder,
            "pmix.nsdir": folder,
            "pmix.tdir.rmclean": True,
        }

    def on_message(self, message: Message) -> None:
        match message:
            case "fenced", data:
                self._deliver(*self._fences.popleft(), SUCCESS, data)
            case ("noted",):
                done, argument = self._finalizing.popleft()
                done(SUCCESS, argument)
            case "fetch", task, asker:
                self._askers[ticket := next(self._tickets)] = asker
                proc = byref(Proc(self._plan.name.encode(), task))
                self._library.call("server_dmodex_request", proc, self._fetched, c_void_p(ticket))
            case "fetched", ticket, status, data:
                self._deliver(*self._fetches.pop(ticket), status, data)

    def _deliver(self, deliver: Any, argument: int, status: int, data: bytes) -> None:
        self._lent[ticket := next(self._tickets)] = data
        deliver(status, data or None, len(data), argument, self._release, ticket)

    def _on_release(self, ticket: int) -> None:
        del self._lent[ticket]

    def _on_finalized(self, proc: Any, _: object, done: Any, argument: int) -> int:
        self._finalizing.append((done, argument))
        self._send("finalize", proc[0].rank)
        return SUCCESS

    def _on_abort(self, proc: Any, _: object, code: int, text: bytes | None, *__: object) -> int:
        """The task gets no answer, and so waits for the job's end."""
        self._send("abort", proc[0].rank, code, "" if text in (None, b"N/A") else os.fsdecode(text))
        return SUCCESS

    def _on_fence(self, procs: Any, count: int, *rest: Any) -> int:
        _, _, data, size, deliver, argument = rest
        ranks = {procs[index].rank for index in range(count)}
        if libpmix.EVERY_RANK not in ranks and ranks != self._node_of.keys():
            return NOT_SUPPORTED
        self._fences.append((deliver, argument))
        self._send("fence", ctypes.string_at(data, size))
        return SUCCESS

    def _on_fetch(self, proc: Any, _: object, __: object, deliver: Any, argument: int) -> int:
        node = self._node_of.get(task := proc[0].rank)
        if node is None or proc[0].nspace != self._plan.name.encode():
            return NOT_SUPPORTED
        self._fetches[ticket := next(self._tickets)] = deliver, argument
        self._send("post", node, ("fetch", task, (self._plan.node, ticket)))
        return SUCCESS

    def _on_fetched(self, status: int, data: int, size: int, ticket: int) -> None:
        node, theirs = self._askers.pop(ticket)
        self._send("post", node, ("fetched", theirs, status, ctypes.string_at(data, size)))


def _nodes_of_tasks(task_map: Sequence[Sequence[int]]) -> Iterator[int]:
    for first_node, nodes, tasks, repeat in task_map:
        for node in [*range(first_node, first_node + nodes)] * repeat:
            yield from [node] * tasks


def _unique(hosts: Sequence[str]) -> list[str]:
    """PMIx knows a node by its name, which ranks on one machine would share."""
    seen, names = Counter[str](), []
    for host in hosts:
        names.append(f"{host}-{seen[host]}" if seen[host] else host)
        seen[host] += 1
    return names


def _receive(shell: socket.socket) -> Iterator[Message]:
    incoming = unpacker()
    while data := shell.recv(2**16):
        incoming.feed(data)
        yield from incoming


def _send(shell: socket.socket, lock: threading.Lock, *message: object) -> None:
    with lock:
        shell.sendall(pack(message))


def serve(shell: socket.socket, plan: MpiPlan, folder: str, path: str) -> int:
    """Until the shell hangs up. `path` names the library, if the job does."""
    processes.name_this_process(b"fluxres-pmix")
    send = partial(_send, shell, threading.Lock())
    for name in [name for name in os.environ if name.startswith("PMIX_")]:
        del os.environ[name]  # They are from whatever launched the broker.
    os.environ.update(PMIX_MCA_gds="hash", PMIX_MCA_psec="native", HWLOC_PLUGINS_PATH=os.devnull)
    try:
        library = Library(path or os.environ.get(libpmix.PATH_VARIABLE, ""))
    except OSError as error:
        send("failed", f"this MPI needs PMIx ({error}): {libpmix.INSTALL}")
        return 1
    server = Server(send, library, plan)
    try:
        send("ready", server.start(folder))
        for message in _receive(shell):
            server.on_message(message)
    except OSError as error:
        send("failed", f"cannot serve PMIx: {error.strerror}")
    tmpdir.remove(folder)  # The shell has died, or it would have killed this process.
    return 1
