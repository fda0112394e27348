"""`fluxres store`: what its commands share."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from fluxres.cli.output import warn
from fluxres.client import Client
from fluxres.model.errors import InputError, inert
from fluxres.modules.job_manager import definition as jobs
from fluxres.modules.pool.state import POOL_LOG
from fluxres.modules.resource import eventlog as resource
from fluxres.store import recovery
from fluxres.store.definition import Definition
from fluxres.store.files import sync

LOGS: tuple[Definition[Any], ...] = (resource.DEFINITION, jobs.DEFINITION, POOL_LOG)

_DEFINITIONS = {definition.file: definition for definition in LOGS}
_MAX_PROBLEMS_TOLD = 20


def stores_in(folder: str | None) -> list[str]:
    """Without a folder, the running instance's, which must be on this machine."""
    if folder is None:
        with Client() as client:
            folder = client.attribute("statedir", rank=0)
    paths = [os.path.join(folder, name) for name in _DEFINITIONS]
    if not (found := list(filter(os.path.isfile, paths))):
        raise InputError(f"{inert(folder)} has no store: name a --statedir, on rank 0's machine")
    return found


def problems_of(path: str) -> list[str]:
    return recovery.check(_DEFINITIONS[os.path.basename(path)], path, time.time())


def recover_into(path: str, copy: str) -> list[str]:
    """Returns the problems of the original."""
    return recovery.recover(_DEFINITIONS[os.path.basename(path)], path, copy, time.time())


def tell_problems(path: str, problems: list[str]) -> None:
    for problem in problems[:_MAX_PROBLEMS_TOLD]:
        warn(f"{path}: {problem}")
    if (more := len(problems) - _MAX_PROBLEMS_TOLD) > 0:
        warn(f"{path}: and {more} more")


@contextlib.contextmanager
def new_folder(path: str) -> Iterator[str]:
    """A folder to fill. It appears at `path` whole and on disk, or not at all."""
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise InputError(f"{inert(path)} exists, and is never written over: name a new folder")
    parent = os.path.dirname(os.path.abspath(path))
    os.makedirs(parent, exist_ok=True)
    draft = tempfile.mkdtemp(prefix=".fluxres-", dir=parent)
    try:
        yield draft
        for name in [*os.listdir(draft), "."]:
            sync(os.path.join(draft, name))
        os.rename(draft, path)
        sync(parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
