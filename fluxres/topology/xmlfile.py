"""What can be learnt of an hwloc XML file before any broker starts, without loading libhwloc."""

import asyncio
import hashlib
import os

from fluxres.model.errors import InputError, inert
from fluxres.topology import reader
from fluxres.topology.probe import ProbeError, probe

_VERSION_CHECK_TIMEOUT_S = 30.0


def check_xml_file(path: str) -> None:
    """Raise InputError unless the file is a topology of a version that libhwloc reads.

    Only a version above 2 takes a probe to tell. Call this outside any event loop.
    """
    try:
        root = reader.read_topology(path)
    except ProbeError as error:
        raise InputError(inert(f"cannot use hwloc XML {path}: {error}")) from None
    if reader.is_newer(root):
        try:
            asyncio.run(probe(path, timeout_s=_VERSION_CHECK_TIMEOUT_S))
        except ProbeError as error:
            raise InputError(str(error)) from None


def input_key(path: str) -> str:
    """Equal for files of equal content. One that can't be read has a key of its own."""
    try:
        return "content:" + hashlib.sha256(reader.read_bytes(path)).hexdigest()
    except ProbeError:
        return "path:" + hashlib.sha256(os.fsencode(path)).hexdigest()
