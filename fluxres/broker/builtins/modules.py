"""The requests of `fluxres module`. A caller that hangs up never leaves a module half loaded."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol, runtime_checkable

from fluxres.broker.impact import refusal
from fluxres.broker.module import Context, Module, rpc
from fluxres.broker.modulehost import ModuleHost
from fluxres.messages.broker import (
    ListModules,
    LoadedModule,
    LoadedModules,
    LoadModule,
    ReloadModule,
    RemoveModule,
)
from fluxres.model.impact import name_jobs
from fluxres.model.jobid import format_job_ids

_RUNNING, _EXITED = 1, 3  # Two of the states of a Flux module.


@runtime_checkable
class RunsJobs(Protocol):
    """A module whose jobs end when it is unloaded."""

    def running_jobs(self) -> list[int]: ...


class ModuleService(Module):
    def __init__(self, context: Context, host: ModuleHost) -> None:
        super().__init__(context)
        self._host = host

    @rpc(ListModules, guests=True)
    def names(self, _: ListModules) -> LoadedModules:
        return LoadedModules(
            [
                LoadedModule(
                    name,
                    _path_of(type(port.module)),
                    len(port.answering),
                    port.failure,
                    sorted(port.services),
                    idle=max(0, int(self.context.clock.time() - port.asked_at)),
                    status=_EXITED if port.failure else _RUNNING,
                )
                for name, port in self._host.loaded.items()
            ]
        )

    @rpc(LoadModule)
    def load(self, ask: LoadModule) -> Awaitable[None]:
        return asyncio.shield(self._host.load(ask.name))

    @rpc(RemoveModule)
    def remove(self, ask: RemoveModule) -> Awaitable[None]:
        self._spare_jobs(ask)
        return asyncio.shield(self._host.remove(ask.name))

    @rpc(ReloadModule)
    def reload(self, ask: ReloadModule) -> Awaitable[None]:
        self._spare_jobs(ask)
        return asyncio.shield(self._host.reload(ask.name))

    def _spare_jobs(self, ask: RemoveModule) -> None:
        port = self._host.loaded.get(ask.name)
        module = port.module if port else None
        if not ask.force and isinstance(module, RunsJobs) and (jobs := module.running_jobs()):
            host = self.context.attributes()["hostname"]
            effect = f"end {name_jobs(format_job_ids(jobs))} on {host}"
            raise refusal(f"unloading {ask.name}", [effect])


def _path_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__name__}"
