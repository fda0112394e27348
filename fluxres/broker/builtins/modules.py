"""The requests of `fluxres module`."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, runtime_checkable

from fluxres.broker.impact import refusal
from fluxres.broker.module import Module, Request, rpc
from fluxres.model.impact import name_jobs
from fluxres.model.jobid import format_job_ids
from fluxres.wire.message import Json


@runtime_checkable
class RunsJobs(Protocol):
    """A module whose jobs end when it is unloaded."""

    def running_jobs(self) -> list[int]: ...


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
        return _to_its_end(self._unload(request, self.broker.modules.remove))

    @rpc("reload")
    def reload(self, request: Request) -> Awaitable[None]:
        return _to_its_end(self._unload(request, self.broker.modules.reload))

    async def _unload(self, request: Request, unload: Callable[[str], Awaitable[None]]) -> None:
        name, force = request.get("name", str), request.get("force", bool, False)
        port = self.broker.modules.loaded.get(name)
        module = port.module if port else None
        if not force and isinstance(module, RunsJobs) and (jobs := module.running_jobs()):
            effect = (
                f"end {name_jobs(format_job_ids(jobs))} on {self.broker.overlay.endpoints.host}"
            )
            raise refusal(f"unloading {name}", [effect])
        await unload(name)


def _to_its_end(work: Coroutine[Any, Any, None]) -> Awaitable[None]:
    """A caller that hangs up must not leave a module half loaded."""
    return asyncio.shield(work)
