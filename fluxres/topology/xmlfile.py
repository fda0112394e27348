"""Checks an hwloc XML file before any broker starts, in most cases without running libhwloc."""

import asyncio
import hashlib
import os

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, inert
from fluxres.topology import reader
from fluxres.topology.errors import XML_ADVICE
from fluxres.topology.probe import ProbeError, probe
from fluxres.topology.xmltree import Element

_CHECK_TIMEOUT_S = 30.0
_BITMAP = lazy_regex(r"[0-9a-fA-Fx,.]+")
_WITH_CPUS = lazy_regex(
    "Machine|Package|Socket|Die|Group|NUMANode|MemCache|(L[1-5]i?)?Cache|Core|PU"
)
_WITHOUT_CPUS = ("Bridge", "PCIDev", "OSDev", "Misc")
_IN_OBJECT = ("object", "info", "page_type", "userdata", "distances")


def check_xml_file(path: str) -> None:
    """Raise InputError unless the file is a topology of a version that libhwloc reads.

    A probe is run only for a version above 2, or for a file unlike those that hwloc writes. Call
    this outside any event loop.
    """
    try:
        root = reader.read_topology(path)
        objects = [element for element in root.walk() if element.tag == "object"]
        _check_cpus(root, objects)
    except ProbeError as error:
        raise InputError(inert(f"cannot use hwloc XML {path}: {error}")) from None
    sets = ["cpuset", "complete_cpuset"] + ["nodeset", "complete_nodeset"] * _has_numa(objects)
    if reader.is_newer(root) or not all(_looks_usual(element, sets) for element in objects):
        try:
            asyncio.run(probe(path, timeout_s=_CHECK_TIMEOUT_S))
        except ProbeError as error:
            raise InputError(str(error)) from None


def _check_cpus(root: Element, objects: list[Element]) -> None:
    def fault(element: Element, problem: str) -> ProbeError:
        return ProbeError(f"line {element.line}: {problem}: {XML_ADVICE}")

    pus = [element for element in objects if element.get("type").upper() == "PU"]
    for pu in pus:
        if not (_BITMAP.fullmatch(pu.get("cpuset")) and pu.get("os_index").isdigit()):
            raise fault(pu, 'this PU needs a number and a set, as in os_index="0" cpuset="0x1"')
    if all(_is_zero(pu.get("cpuset")) for pu in pus):
        raise fault(pus[0], "the cpuset of every PU is empty, so there is no core")
    for name in ("allowed_cpuset", "allowed_nodeset"):
        if _is_zero(objects[0].get(name)):
            raise fault(objects[0], f"{name} is empty, so nothing may be used")
    if root.get("version").startswith("2.") and not _has_numa(objects):
        raise fault(root, "it has no NUMANode, and version 2 needs one")


def _is_zero(bitmap: str) -> bool:
    return bool(bitmap) and not bitmap.strip("0x,")


def _has_numa(objects: list[Element]) -> bool:
    return any(element.get("type").upper() in ("NUMANODE", "NUMA", "NODE") for element in objects)


def _looks_usual(element: Element, sets: list[str]) -> bool:
    if any(child.tag not in _IN_OBJECT for child in element.children):
        return False
    if _WITH_CPUS.fullmatch(element.get("type")):
        return all(_BITMAP.fullmatch(element.get(name)) for name in sets)
    return element.get("type") in _WITHOUT_CPUS


def input_key(path: str) -> str:
    """A key that is equal for files of equal content. An unreadable file has a key of its own."""
    try:
        return "content:" + hashlib.sha256(reader.read_bytes(path)).hexdigest()
    except ProbeError:
        return "path:" + hashlib.sha256(os.fsencode(path)).hexdigest()
