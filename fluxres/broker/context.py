"""All that a module sees of its broker."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from fluxres.broker.changed import Changed
from fluxres.broker.clock import Clock
from fluxres.broker.handlers import Handler, handlers_of
from fluxres.broker.moduleclient import ModuleClient
from fluxres.broker.services import LocalServices
from fluxres.broker.settings import Settings
from fluxres.broker.tree import Tree
from fluxres.config.site import Site

T = TypeVar("T")


class Config:
    """The broker's settings, of which `site` changes when the configuration is reloaded."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.reloaded = settings, Changed()

    @property
    def site(self) -> Site:
        return self.settings.site

    def replace(self, site: Site) -> None:
        """The resource module calls this, once the reload is on disk."""
        self.settings = self.settings._replace(site=site)
        self.reloaded.notify()


class Lifecycle:
    """Whether the broker is stopping, and why."""

    def __init__(self) -> None:
        self.stopping, self.modules_stopped = asyncio.Event(), asyncio.Event()
        self.ends_instance = False  # The whole tree was told to stop, and not this rank alone.
        self.has_left = False  # This rank was removed from the instance.
        self.failure: OSError | None = None

    def stop(self, *, whole_tree: bool) -> None:
        """Without `whole_tree`, this rank alone leaves, and its children attach further up."""
        self.ends_instance |= whole_tree
        self.stopping.set()

    @property
    def may_return(self) -> bool:
        """Whether this broker is stopping alone, as it does for a restart."""
        return self.stopping.is_set() and not (self.ends_instance or self.has_left)

    def leave(self) -> None:
        self.has_left = True
        self.stopping.set()

    def fail(self, error: OSError) -> None:
        self.failure = self.failure or error
        self.stopping.set()


@dataclass(eq=False)
class Context:
    """One loaded module's own. A module gives each of its parts just the members that it needs."""

    name: str
    rank: int
    client: ModuleClient
    clock: Clock
    config: Config
    attributes: Callable[[], dict[str, str]]
    tree: Tree
    lifecycle: Lifecycle
    services: LocalServices

    def __post_init__(self) -> None:
        self.log = logging.getLogger(self.name)
        self.is_reload = bool(self.tree.online)  # Other brokers and clients are there already.
        # The rest is for the module host.
        self.handlers: list[Handler] = []
        self.on_task_failure: Callable[[BaseException], None] = lambda _: None
        self.tasks: dict[asyncio.Task[Any], bool] = {}  # With whether each is vital.

    @property
    def statedir(self) -> str:
        return self.config.settings.statedir

    @property
    def uri(self) -> str:
        """What clients reach this broker by."""
        return self.config.settings.uri(self.rank)

    @property
    def is_spread(self) -> bool:
        """Whether each broker was started by itself, so that they may be on several machines."""
        return self.config.settings.endpoints is not None

    def serve(self, part: T) -> T:
        """Register the `@rpc` and `@stream` methods of a part, before `start` has returned."""
        self.handlers += handlers_of(part)
        return part

    def spawn(self, coroutine: Coroutine[Any, Any, T], *, vital: bool = True) -> "asyncio.Task[T]":
        """Run a task that ends with the module at the latest.

        If a vital task raises, the module fails. If another does, that is only logged.
        """
        task = asyncio.create_task(coroutine)
        self.tasks[task] = vital
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: "asyncio.Task[Any]") -> None:
        is_vital = self.tasks.pop(task)
        if not task.cancelled() and (error := task.exception()):
            if is_vital:
                self.on_task_failure(error)
            else:
                self.log.error("a task failed: %r", error, exc_info=error)

    async def cancel_tasks(self) -> None:
        for task in (tasks := list(self.tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
