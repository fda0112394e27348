"""Immutable values such as idsets, host lists and resource sets, and their formats. No I/O."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluxres.model.duration import parse_duration
    from fluxres.model.errors import InputError
    from fluxres.model.eventlog import Event
    from fluxres.model.hostlist import Hostlist
    from fluxres.model.idset import IdSet
    from fluxres.model.resources import ResourceSet
    from fluxres.model.rformat import decode_r, encode_r
    from fluxres.model.shape import Shape

__all__ = [
    "Event",
    "Hostlist",
    "IdSet",
    "InputError",
    "ResourceSet",
    "Shape",
    "decode_r",
    "encode_r",
    "parse_duration",
]

# Imported on first use, since every command passes through here and most need few of them.
_LAZY = {
    "Event": "eventlog",
    "Hostlist": "hostlist",
    "IdSet": "idset",
    "InputError": "errors",
    "ResourceSet": "resources",
    "Shape": "shape",
    "decode_r": "rformat",
    "encode_r": "rformat",
    "parse_duration": "duration",
}

if not TYPE_CHECKING:  # Or a misspelled name would pass the type check.

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
