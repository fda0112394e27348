"""Loads and removes one broker's modules."""

import asyncio
import errno
import logging
from collections.abc import Callable, Mapping, Sequence

from fluxres.broker import loader, rc
from fluxres.broker.context import Context
from fluxres.broker.dispatch import Dispatcher
from fluxres.broker.module import Module
from fluxres.broker.router import Router
from fluxres.broker.standin import StandIn, StandInPort, may_wait
from fluxres.model.errors import InputError, quote

ModuleFactory = Callable[[Context], Module]

_log = logging.getLogger("module")


class ModuleHost:
    def __init__(
        self,
        rank: int,
        entries: Sequence[rc.Entry],
        router: Router,
        new_context: Callable[[str], Context],
        factories: Mapping[str, ModuleFactory],
    ) -> None:
        self.loaded: dict[str, Dispatcher] = {}
        self._rank, self._router, self._new_context = rank, router, new_context
        self._entries, self._factories = rc.entries_for(entries, rank), factories
        self._one_at_a_time = asyncio.Lock()

    async def load_rc(self) -> None:
        async with self._one_at_a_time:
            for name, entry in self._entries.items():
                if entry.load and not self._load_stand_in(name):
                    await self._load(name)

    async def load(self, name: str) -> None:
        async with self._one_at_a_time:
            await self._load(name)
        _log.info("loaded %s", name)

    async def remove(self, name: str) -> None:
        async with self._one_at_a_time:
            await self._remove(name)

    async def reload(self, name: str) -> None:
        async with self._one_at_a_time:
            await self._remove(name)
            await self._load(name)
        _log.info("loaded %s", name)

    async def remove_all(self, *, shutting_down: bool) -> None:
        async with self._one_at_a_time:
            for name in reversed(list(self.loaded)):
                await self._remove(name, shutting_down=shutting_down)

    def _load_stand_in(self, name: str) -> bool:
        """Returns False if the module has no stand-in, or is needed from the start."""
        if name in self._factories or not issubclass(kind := self._find_class(name), StandIn):
            return False
        context = self._new_context(name)
        if not may_wait(kind, context.config.settings):
            return False
        self._check_unserved(name, set(kind.services))
        # The real module starts without the lock, since the one who asks for it may hold that.
        port = StandInPort(kind(context), context, self._router, lambda: self._serve(name))
        port.register()
        self.loaded[name] = port
        return True

    async def _load(self, name: str) -> None:
        if name in self.loaded:
            raise OSError(errno.EEXIST, f"{name} is loaded already: use 'fluxres module reload'")
        await self._serve(name)

    async def _serve(self, name: str) -> Dispatcher:
        """Start the real module. It takes the place of its stand-in, if that is loaded."""
        factory = self._factories.get(name) or self._find_real_class(name)
        context = self._new_context(name)
        try:
            module = factory(context)
            self._check_unserved(name, {module.service or name})
            await _start(module, context)
            dispatcher = Dispatcher(module, context, self._router)
            self._check_unserved(name, dispatcher.services)
        except BaseException as error:
            context.tree.stop_watching()
            await context.cancel_tasks()
            if isinstance(error, OSError | InputError) or not isinstance(error, Exception):
                raise
            raise OSError(errno.EIO, f"module {name} failed to start: {error!r}") from None
        dispatcher.register()
        self.loaded[name] = dispatcher
        return dispatcher

    def _find_real_class(self, name: str) -> type[Module]:
        kind = self._find_class(name)
        return self._find_class(name, kind.target) if issubclass(kind, StandIn) else kind

    def _find_class(self, name: str, target: str = "") -> type[Module]:
        try:
            entry = self._entries.get(name)
            return loader.find_class(name, target or (entry.target if entry else ""))
        except InputError as error:
            raise OSError(errno.ENOENT, str(error)) from None

    def _check_unserved(self, name: str, services: set[str]) -> None:
        its_own = self.loaded[name].services if name in self.loaded else set()
        if taken := (services - its_own) & self._router.services.keys():
            raise OSError(errno.EEXIST, f"the service {min(taken)} exists already")

    async def _remove(self, name: str, *, shutting_down: bool = False) -> None:
        if name not in self.loaded:
            raise OSError(
                errno.ENOENT,
                f"module {quote(name)} is not loaded on rank {self._rank}: "
                f"the loaded ones are {', '.join(self.loaded) or '(none)'}",
            )
        if isinstance(port := self.loaded[name], StandInPort) and port.replacing:
            await asyncio.wait([port.replacing])
        await self.loaded.pop(name).close(shutting_down=shutting_down)
        _log.info("removed %s", name)


async def _start(module: Module, context: Context) -> None:
    """A vital task that dies ends the start with its error, since the start may wait for it."""
    failures: list[BaseException] = []

    def interrupt(error: BaseException) -> None:
        failures.append(error)
        if not deadline.expired():
            deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            context.on_task_failure = interrupt
            await module.start()
    finally:
        context.on_task_failure = failures.append
        if failures:
            raise failures[0]
