"""What a broker module is written against. docs/use/instances.md has an example."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from fluxres.broker.context import Context
from fluxres.broker.handlers import Request, rpc, stream

__all__ = ["Context", "Module", "Request", "rpc", "stream"]

T = TypeVar("T")


class Module:
    """A service on one broker. It runs on the broker's event loop, so it must never block.

    Its handlers are its own marked methods, and those of the parts that it gives to
    `context.serve`. A handler refuses by raising OSError(errno, text), or InputError for EINVAL.
    """

    service = ""  # The first word of its topics, if that is not the module's name.
    defers_to_rank_0 = False  # Whether requests that it has no handler for go on to rank 0.

    def __init__(self, context: Context) -> None:
        self.context = self.__context = context  # A subclass may use the public name for its own.
        self.name, self.rank, self.log = context.name, context.rank, context.log

    async def start(self) -> None:
        """Runs before the first request. If it raises, the module is not loaded."""

    async def stop(self) -> None:
        """Runs after the last request came. The module's tasks are cancelled afterwards."""

    def spawn(self, coroutine: Coroutine[Any, Any, T], *, vital: bool = True) -> "asyncio.Task[T]":
        """Run a task that ends with the module. If it raises and is vital, the module fails."""
        return self.__context.spawn(coroutine, vital=vital)
