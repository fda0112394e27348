"""Imports the classes of modules: those that rc files name, and entry points."""

import importlib
import sys
from types import ModuleType

from fluxres._heap import lasting
from fluxres.broker.module import Module
from fluxres.broker.rc import entries_for
from fluxres.broker.settings import Settings
from fluxres.broker.standin import StandIn, may_wait
from fluxres.model.errors import InputError, quote

ENTRY_POINT_GROUP = "fluxres.modules"


def find_class(name: str, target: str) -> type[Module]:
    if not target:
        from importlib.metadata import entry_points

        if not (points := entry_points(group=ENTRY_POINT_GROUP, name=name)):
            raise InputError(
                f"no module {quote(name)}: name its class in an rc file, or install a package "
                f"that has it as a '{ENTRY_POINT_GROUP}' entry point"
            )
        target = points[name].value
    path, _, attribute = target.partition(":")
    try:
        found = getattr(sys.modules.get(path) or _import(path), attribute)
    except Exception as error:
        raise InputError(f"cannot import module {name} from {quote(target)}: {error!r}") from None
    if not (isinstance(found, type) and issubclass(found, Module)):
        raise InputError(f"module {name}: {quote(target)} must be a subclass of Module")
    return found


def _import(path: str) -> ModuleType:
    with lasting():
        return importlib.import_module(path)


def import_all(settings: Settings, rank: int) -> None:
    """Import the modules that `rank` starts with."""
    for entry in entries_for(settings.rc, rank).values():
        if entry.load:
            kind = find_class(entry.name, entry.target)
            if issubclass(kind, StandIn) and not may_wait(kind, settings):
                find_class(entry.name, kind.target)
