"""The probe's child process.

It writes one marshalled dict to stdout, with the facts or an error.
"""

import marshal
import os
import resource

from fluxres.topology import facts, reader, xmltree
from fluxres.topology.drivers import drivers_here
from fluxres.topology.errors import XML_ADVICE, ProbeError
from fluxres.topology.libhwloc import Library, dlopen, ffi, open_library
from fluxres.topology.xmltree import Element

_NOT_HARDWARE = ("HostName", "ProcessName")


def main(parent_pid: str, bundled_path: str, source: str, xml_path: str) -> None:
    """`source` is `file` for XML, `machine` for all CPUs, or `binding` for the bound CPUs."""
    _die_with(int(parent_pid))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(os.dup(1), "wb") as out:
        os.dup2(2, 1)  # GPU drivers print to stdout.
        try:
            answer = _probe(bundled_path, source, xml_path)
        except ProbeError as error:
            answer = {"error": str(error)}
        out.write(marshal.dumps(answer))
    os._exit(0)  # Skips the GPU drivers' exit handlers, which can be slow.


def _die_with(parent_pid: int) -> None:
    libc = dlopen(None)
    libc.prctl(libc.PR_SET_PDEATHSIG, ffi.cast("unsigned long", libc.SIGKILL))
    if os.getppid() != parent_pid:  # The parent died before prctl took effect.
        os._exit(1)


def _probe(bundled_path: str, source: str, xml_path: str) -> dict[str, object]:
    if source == "file":
        usable = whole = _load_file(xml_path, bundled_path)
    else:
        blacklist = os.environ.get("HWLOC_PLUGINS_BLACKLIST", "")
        os.environ["HWLOC_PLUGINS_BLACKLIST"] = f"hwloc_gl,{blacklist}".rstrip(",")
        library = open_library(bundled_path)
        library.load_machine()
        usable = whole = library.export()
        if source == "binding" and library.restrict_to_binding():
            usable = library.export()
    for element in usable.walk():
        element.children = [
            c for c in element.children if c.tag != "info" or c.get("name") not in _NOT_HARDWARE
        ]
    drivers = None if source == "file" else drivers_here()
    return facts.describe(usable, whole, drivers) | {"xml": xmltree.write(usable)}


def _load_file(path: str, bundled_path: str) -> Element:
    root = reader.read_topology(path)
    # Only the file may decide the result. So use hwloc's built-in parser, load no plugins, and take
    # nothing from this machine.
    os.environ.pop("HWLOC_THISSYSTEM_ALLOWED_RESOURCES", None)
    os.environ.update(
        HWLOC_LIBXML="0", HWLOC_PLUGINS_PATH="", HWLOC_THISSYSTEM="0", HWLOC_XML_VERBOSE="1"
    )
    library = open_library(bundled_path)
    if library.load_xml(reader.normalise(root)):
        return library.export()
    if reader.is_newer(root):
        raise ProbeError(_explain_version(root, library, bundled_path))
    raise ProbeError(f"hwloc refuses it: {XML_ADVICE}")


def _explain_version(root: Element, library: Library, bundled_path: str) -> str:
    release, xml_version = library.versions()
    other = ", such as 'bundled'" if bundled_path not in ("", library.path) else ""
    return (
        f"line {root.line}: it has XML version {root.get('version')}, and hwloc {release} "
        f"({library.path}), whose own is {xml_version}, cannot read it: write it with "
        f"`lstopo --export-xml-flags v2`, or set FLUXRES_HWLOC_LIBRARY to a newer libhwloc 2{other}"
    )
