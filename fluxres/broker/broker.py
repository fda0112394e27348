"""One broker: its parts, and the order in which they start and stop."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
import time

from fluxres.broker.builtins import BUILTINS
from fluxres.broker.changed import Changed
from fluxres.broker.connection import Connection
from fluxres.broker.dispatch import Dispatcher
from fluxres.broker.logbuffer import LogBuffer
from fluxres.broker.membership import Report
from fluxres.broker.modulehost import ModuleHost
from fluxres.broker.overlay import Overlay
from fluxres.broker.pace import until_beat_s
from fluxres.broker.settings import Settings
from fluxres.store.lock import lock_folder
from fluxres.wire.message import (
    EVENT,
    NORESPONSE,
    REQUEST,
    ROLE_OWNER,
    ROLE_USER,
    Json,
    Message,
    json_payload,
)

_BACKLOG = 4096
_PULSE_S = 2.0
_FLUSH_TIMEOUT_S = 0.5
_log = logging.getLogger("broker")


class Broker:
    def __init__(self, rank: int, settings: Settings) -> None:
        self.rank, self.settings, self.started_at = rank, settings, time.time()
        self.overlay = Overlay(rank, settings, lambda: self.stop(whole_tree=True), self._fail)
        self.router = self.overlay.router
        self.modules = ModuleHost(self)
        self.logs = LogBuffer(rank, self._forward_log)
        self.clients: dict[str, Connection] = {}
        self.has_quorum = False  # Known on rank 0 only. It never reverts.
        self.members_changed = Changed()
        self.reconfigured = Changed()  # `settings.site` was replaced. Only rank 0's ever is.
        self.stopped_modules = asyncio.Event()
        self._stopping = asyncio.Event()
        self.ends_instance = False  # The whole tree was told to stop, and not this rank alone.
        self._failure: OSError | None = None
        self._names_given = 0
        self.overlay.listeners.append(self._on_members)

    def new_name(self) -> str:
        """A sender's name, which no other has had in this instance."""
        self._names_given += 1
        return f"{self.rank}.{self.overlay.process}.{self._names_given}"

    def stop(self, *, whole_tree: bool) -> None:
        """Without `whole_tree`, this rank alone leaves, and its children attach further up."""
        self.ends_instance |= whole_tree
        self._stopping.set()

    def _fail(self, error: OSError) -> None:
        self._failure = self._failure or error
        self._stopping.set()

    def _role_of(self, uid: int) -> int:
        if uid == os.getuid() or (uid == 0 and self.settings.allows("allow-root-owner")):
            return ROLE_OWNER
        return ROLE_USER if self.settings.allows("allow-guest-user") else 0

    async def run(self) -> None:
        """Serve until stopped. A failure to start raises OSError or InputError."""
        logging.basicConfig(level=logging.INFO, handlers=[self.logs], force=True)
        for name, kind in BUILTINS.items():
            self.router.services[name] = Dispatcher(kind(name, self), self.router)
        async with contextlib.AsyncExitStack() as later:
            later.push_async_callback(self._close_clients)
            later.push_async_callback(lambda: self.overlay.close(whole_tree=self.ends_instance))
            later.push_async_callback(self._announce_stop)
            if self.rank == 0:
                later.callback(os.close, lock_folder(self.settings.statedir))
            later.push_async_callback(
                lambda: self.modules.remove_all(shutting_down=self.ends_instance)
            )
            serving = asyncio.create_task(self._serve())
            serving.add_done_callback(lambda _: self._stopping.set())
            await self._stopping.wait()
            serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await serving
        if self._failure:
            raise self._failure

    async def _serve(self) -> None:
        await self.overlay.attach()
        listener = socket.socket(socket.AF_UNIX)
        path = self.settings.socket_path(self.rank)
        try:
            listener.bind(path)
        except OSError as error:
            text = f"cannot make the socket {path}: {error.strerror or error}. Use another --rundir"
            raise OSError(error.errno or errno.ENAMETOOLONG, text) from None
        os.chmod(path, 0o777)  # Who is admitted is decided by peer credentials.
        listener.listen(_BACKLOG)  # An early client waits there until the modules are loaded.
        server = await asyncio.get_running_loop().create_unix_server(
            lambda: Connection(self.new_name(), self.router, self.clients, self._role_of),
            sock=listener,
            backlog=_BACKLOG,
            start_serving=False,
        )
        try:
            await self.modules.load_rc()
            await server.start_serving()
            self.overlay.come_online()
            while self.rank == 0:
                await asyncio.sleep(until_beat_s(asyncio.get_running_loop().time(), _PULSE_S))
                pulse = Message(EVENT, "heartbeat.pulse", userid=os.getuid(), rolemask=ROLE_OWNER)
                self.router.publish(None, pulse)
            await asyncio.Future()
        finally:
            server.close()

    def _on_members(self, report: Report) -> None:
        if self.rank == 0:
            for cause, ranks in report.left.items():
                _log.warning("rank %s left: %s", ranks, cause)
            if not self.has_quorum and len(report.online - report.torpid) >= self.settings.quorum:
                self.has_quorum = True
                _log.info("the quorum has joined: ranks %s", report.online)
        self.members_changed.notify()

    def _forward_log(self, entry: Json) -> None:
        request = Message(
            REQUEST, "broker.log", json_payload(entry), NORESPONSE, 0, rolemask=ROLE_OWNER
        )
        self.router.request(self.overlay.caller, self.router.stamp(self.overlay.caller, request))

    async def _announce_stop(self) -> None:
        """Answer those who asked for the shutdown, while there are still links to answer on."""
        self.stopped_modules.set()
        asked = self.router.services["broker"].answering
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_TIMEOUT_S):
                while any(call.header.topic == "broker.shutdown" for call in asked.values()):
                    await asyncio.sleep(0.001)

    async def _close_clients(self) -> None:
        clients = list(self.clients.values())
        for client in clients:
            client.close()
        if clients:
            await asyncio.wait([client.closed for client in clients], timeout=_FLUSH_TIMEOUT_S)
