"""Blocking and asyncio clients. See docs/use/api.md."""

from typing import TYPE_CHECKING

from fluxres.client.blocking import Client, Stream
from fluxres.client.resuming import resuming
from fluxres.client.session import Notice

if TYPE_CHECKING:
    from fluxres.client.aio import AsyncClient, AsyncStream
    from fluxres.client.jobs.executor import Executor, JobError
    from fluxres.client.jobs.handle import Job, submit
    from fluxres.client.resources import resource_graph, resource_set
    from fluxres.client.view import ResourceUpdate
    from fluxres.client.watch import watch_resources

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Executor",
    "Job",
    "JobError",
    "Notice",
    "ResourceUpdate",
    "Stream",
    "resource_graph",
    "resource_set",
    "resuming",
    "submit",
    "watch_resources",
]

# Imported on first use: asyncio alone would double the time that a query takes to start.
_LAZY = {
    "AsyncClient": "aio",
    "AsyncStream": "aio",
    "Executor": "jobs.executor",
    "Job": "jobs.handle",
    "JobError": "jobs.executor",
    "ResourceUpdate": "view",
    "resource_graph": "resources",
    "resource_set": "resources",
    "submit": "jobs.handle",
    "watch_resources": "watch",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
