"""Puts off a module that is slow to import, until a request or the configuration needs it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ClassVar

from fluxres.broker.context import Context
from fluxres.broker.dispatch import Dispatcher
from fluxres.broker.module import Module
from fluxres.broker.router import Call, Port, Router, Signal
from fluxres.broker.settings import Settings
from fluxres.wire import strict
from fluxres.wire.message import Message


class StandIn(Module):
    """An rc file names this in place of the real module. Its own handlers must be plain methods."""

    target: ClassVar[str]  # The real module, as PACKAGE.MODULE:CLASS.
    services: ClassVar[tuple[str, ...]]  # All that the real module serves.

    @staticmethod
    def is_needed(settings: Settings) -> bool:
        """Whether the real module has work to do even if nobody asks it anything."""
        return False


def may_wait(stand_in: type[StandIn], settings: Settings) -> bool:
    """Only in an instance without a past. A stored state is taken up, and checked, at the start."""
    is_system_instance = settings.endpoints and settings.endpoints.is_system_instance
    has_state = is_system_instance or settings.statedir != settings.rundir
    return not (has_state or stand_in.is_needed(settings))


class StandInPort(Dispatcher):
    """Holds what the stand-in cannot answer, and passes it on once `replace` has returned."""

    def __init__(
        self,
        module: StandIn,
        context: Context,
        router: Router,
        replace: Callable[[], Awaitable[Port]],
    ) -> None:
        super().__init__(module, context, router)
        self.services |= set(module.services)
        self.replacing: asyncio.Task[None] | None = None
        self._replace = replace
        self._held: list[Callable[[Port], None]] = []  # Requests and signals, as they came.
        context.spawn(self._follow_config(module))

    def send(self, message: Message) -> None:
        is_known = message.topic.removesuffix(strict.SUFFIX) in self._handlers
        if self.failure or (is_known and not self.replacing):
            super().send(message)
        else:
            self._held.append(lambda port: port.send(message))
            self._wake()

    def signal(self, call: Call, signal: Signal, amount: int) -> None:
        self._held.append(lambda port: port.signal(call, signal, amount))

    async def _follow_config(self, module: StandIn) -> None:
        while not module.is_needed(self._context.config.settings):
            await self._context.config.reloaded.wait()
        self._wake()

    def _wake(self) -> None:
        if not (self.replacing or self._stopping):
            self.replacing = asyncio.create_task(self._hand_over())

    async def _hand_over(self) -> None:
        await self._context.cancel_tasks()
        try:
            port = await self._replace()
        except Exception as error:
            self._fail(error)
            return
        for call in self.answering.values():
            call.target, port.answering[call.id] = port, call
        for deliver in self._held:
            deliver(port)
