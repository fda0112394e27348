"""One broker: its parts, and the order in which they start and stop."""

import asyncio
import contextlib
import os
from collections.abc import Mapping

from fluxres.broker.attributes import attributes_of
from fluxres.broker.builtins.clients import ClientService
from fluxres.broker.builtins.facts import AttrService, ConfigService
from fluxres.broker.builtins.modules import ModuleService
from fluxres.broker.builtins.process import BrokerService
from fluxres.broker.builtins.tree import OverlayService
from fluxres.broker.connection import Connection
from fluxres.broker.context import Config, Context, Lifecycle
from fluxres.broker.dispatch import Dispatcher
from fluxres.broker.logbuffer import LogBuffer
from fluxres.broker.machine import THIS_MACHINE, Machine
from fluxres.broker.moduleclient import ModuleClient
from fluxres.broker.modulehost import ModuleFactory, ModuleHost
from fluxres.broker.overlay.heartbeat import until_beat_s
from fluxres.broker.overlay.overlay import Overlay
from fluxres.broker.services import LocalServices
from fluxres.broker.settings import Settings
from fluxres.broker.tree import Tree
from fluxres.wire import strict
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

_PULSE_S = 2.0
_FLUSH_TIMEOUT_S = 0.5
_SHUTDOWN_TOPICS = ("broker.shutdown", "broker.shutdown" + strict.SUFFIX)


class Broker:
    def __init__(
        self,
        rank: int,
        settings: Settings,
        *,
        machine: Machine = THIS_MACHINE,
        modules: Mapping[str, ModuleFactory] | None = None,
    ) -> None:
        """`modules` has factories to use, by name, in place of the classes that rc files name."""
        self.rank, self._machine, self.started_at = rank, machine, machine.clock.time()
        self.config, self.lifecycle = Config(settings), Lifecycle()
        self.stop = self.lifecycle.stop
        endpoints = settings.endpoints_of(rank)
        self.overlay = Overlay(
            endpoints,
            settings.hosts,
            settings.timing,
            settings.quorum,
            machine.network(endpoints),
            machine.clock,
            on_shutdown=lambda: self.stop(whole_tree=True),
            on_failure=self.lifecycle.fail,
        )
        self.router = self.overlay.router
        self.modules = ModuleHost(rank, settings.rc, self.router, self._new_context, modules or {})
        self.logs = LogBuffer(rank, self._forward_log)
        self.clients: dict[str, Connection] = {}
        self._names_given = 0

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def has_quorum(self) -> bool:
        return self.overlay.has_quorum

    def new_name(self) -> str:
        """A sender's name, which no other has had in this instance."""
        self._names_given += 1
        return f"{self.rank}.{self.overlay.process}.{self._names_given}"

    def _new_context(self, name: str) -> Context:
        return Context(
            name=name,
            rank=self.rank,
            client=ModuleClient(self.new_name(), self.router),
            clock=self._machine.clock,
            config=self.config,
            attributes=lambda: attributes_of(self.settings, self.overlay, self.started_at),
            tree=Tree(self.overlay),
            lifecycle=self.lifecycle,
            services=LocalServices(self.router, self.new_name),
        )

    def _register_builtins(self) -> None:
        new = self._new_context
        for builtin in (
            AttrService(new("attr")),
            BrokerService(new("broker"), self.logs),
            ClientService(new("event"), self.router, self.clients),
            ConfigService(new("config")),
            ModuleService(new("module"), self.modules),
            OverlayService(new("overlay"), self.overlay),
        ):
            Dispatcher(builtin, builtin.context, self.router).register()

    def _role_of(self, uid: int) -> int:
        if uid == os.getuid() or (uid == 0 and self.settings.allows("allow-root-owner")):
            return ROLE_OWNER
        return ROLE_USER if self.settings.allows("allow-guest-user") else 0

    async def run(self) -> None:
        """Serve until stopped. A failure to start raises OSError or InputError."""
        self._machine.capture_logs(self.logs)
        self._register_builtins()
        async with contextlib.AsyncExitStack() as later:
            later.push_async_callback(self._close_clients)
            later.push_async_callback(
                lambda: self.overlay.close(whole_tree=self.lifecycle.ends_instance)
            )
            later.push_async_callback(self._announce_stop)
            if self.rank == 0:
                later.enter_context(self._machine.lock(self.settings.statedir))
            later.push_async_callback(
                lambda: self.modules.remove_all(shutting_down=self.lifecycle.ends_instance)
            )
            serving = asyncio.create_task(self._serve())
            serving.add_done_callback(lambda _: self.lifecycle.stopping.set())
            await self.lifecycle.stopping.wait()
            serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await serving
        if self.lifecycle.failure:
            raise self.lifecycle.failure

    async def _serve(self) -> None:
        await self.overlay.attach()
        server = await self._machine.listen(
            self.settings.socket_path(self.rank),
            lambda: Connection(self.new_name(), self.router, self.clients, self._role_of),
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

    def _forward_log(self, entry: Json) -> None:
        request = Message(
            REQUEST, "broker.log", json_payload(entry), NORESPONSE, 0, rolemask=ROLE_OWNER
        )
        self.router.request(self.overlay.caller, self.router.stamp(self.overlay.caller, request))

    async def _announce_stop(self) -> None:
        """Answer those who asked for the shutdown, while there are still links to answer on."""
        self.lifecycle.modules_stopped.set()
        asked = self.router.services["broker"].answering
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_TIMEOUT_S):
                while any(call.header.topic in _SHUTDOWN_TOPICS for call in asked.values()):
                    await asyncio.sleep(0.001)

    async def _close_clients(self) -> None:
        clients = list(self.clients.values())
        for client in clients:
            client.close()
        if clients:
            await asyncio.wait([client.closed for client in clients], timeout=_FLUSH_TIMEOUT_S)
