"""The requests of `fluxres module`."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any

from fluxres.broker.module import Module, Request, rpc
from fluxres.wire.message import Json


class ModuleService(Module):
    open_to_guests = ("list",)

    @rpc("list")
    def names(self, request: Request) -> Json:
        return {
            "mods": [
                {
                    "name": name,
                    "path": f"{type(port.module).__module__}:{type(port.module).__name__}",
                    "requests": len(port.answering),
                    "failure": port.failure,
                }
                for name, port in self.broker.modules.loaded.items()
            ]
        }

    @rpc("load")
    def load(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.load(request.get("name", str)))

    @rpc("remove")
    def remove(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.remove(request.get("name", str)))

    @rpc("reload")
    def reload(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self.broker.modules.reload(request.get("name", str)))


def _to_its_end(work: Coroutine[Any, Any, None]) -> Awaitable[None]:
    """A caller that hangs up must not leave a module half loaded."""
    return asyncio.shield(work)
