"""Immutable values such as idsets, host lists and resource sets, and their formats. No I/O."""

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
