"""Loads and removes one broker's modules."""

import asyncio
import errno
import logging
from typing import TYPE_CHECKING

from fluxres.broker import rc
from fluxres.broker.dispatch import Dispatcher
from fluxres.broker.module import Module
from fluxres.model.errors import InputError, quote

if TYPE_CHECKING:
    from fluxres.broker.broker import Broker

_log = logging.getLogger("module")


class ModuleHost:
    def __init__(self, broker: "Broker") -> None:
        self.loaded: dict[str, Dispatcher] = {}
        self._broker = broker
        self._entries = rc.entries_for(broker.settings.rc, broker.rank)
        self._one_at_a_time = asyncio.Lock()

    async def load_rc(self) -> None:
        async with self._one_at_a_time:
            for name, entry in self._entries.items():
                if entry.load:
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

    async def _load(self, name: str) -> None:
        router = self._broker.router
        if name in self.loaded:
            raise OSError(errno.EEXIST, f"{name} is loaded already: use 'fluxres module reload'")
        try:
            kind = rc.find_class(name, self._entries[name].target if name in self._entries else "")
        except InputError as error:
            raise OSError(errno.ENOENT, str(error)) from None
        module: Module | None = None
        try:
            module = kind(name, self._broker)
            if module.service in router.services:
                raise OSError(errno.EEXIST, f"the service {module.service} exists already")
            await module.start()
        except BaseException as error:
            for task in module.tasks if module else ():
                task.cancel()
            if isinstance(error, OSError | InputError) or not isinstance(error, Exception):
                raise
            raise OSError(errno.EIO, f"module {name} failed to start: {error!r}") from None
        self.loaded[name] = router.services[module.service] = Dispatcher(module, router)

    async def _remove(self, name: str, *, shutting_down: bool = False) -> None:
        if name not in self.loaded:
            raise OSError(
                errno.ENOENT,
                f"module {quote(name)} is not loaded on rank {self._broker.rank}: "
                f"the loaded ones are {', '.join(self.loaded) or '(none)'}",
            )
        try:
            await self.loaded.pop(name).close(shutting_down=shutting_down)
        except Exception as error:
            _log.error("%s failed to stop: %r", name, error, exc_info=error)
        _log.info("removed %s", name)
