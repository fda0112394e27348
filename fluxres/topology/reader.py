"""Reads a user's hwloc XML file. A file that is no topology is refused before libhwloc sees it."""

import os
import stat

from fluxres.topology import xmltree
from fluxres.topology.errors import XML_ADVICE, ProbeError
from fluxres.topology.xmltree import Element

MAX_FILE_BYTES = 8 * 2**20
COMMON_VERSION = 2  # Every libhwloc 2 reads XML up to this major version.


def read_bytes(path: str) -> bytes:
    """The content of a regular file. A FIFO or a device is never opened."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ProbeError("it is not a regular file: save the XML in one, and name that")
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ProbeError(f"{error.strerror}: check the path and its permissions") from None
    if len(data) > MAX_FILE_BYTES:
        raise ProbeError(
            f"it is larger than the limit, {MAX_FILE_BYTES >> 20} MiB: describe one node only"
        )
    return data


def read_topology(path: str) -> Element:
    """The file's <topology> element. A fault raises a ProbeError that does not name the file."""
    data = read_bytes(path)
    if not data.strip():
        raise ProbeError(f"it is empty: {XML_ADVICE}")
    root = xmltree.parse(data)
    if root.tag != "topology":
        problem = f"its root is <{root.tag[:40]}>, not <topology>"
    elif not _is_version(root.attributes.get("version", "1.0")):
        problem = f"its version is '{root.get('version')[:40]}', not a number such as 2.0"
    elif not any(e.tag == "object" and e.get("type").upper() == "PU" for e in root.walk()):
        problem = "it has no object of type PU, and so no core"
    else:
        return root
    raise ProbeError(f"line {root.line}: not an hwloc topology, as {problem}: {XML_ADVICE}")


def _is_version(text: str) -> bool:
    major, _, minor = text.partition(".")
    return len(text) < 10 and text.isascii() and major.isdigit() and minor.isdigit()


def is_newer(root: Element) -> bool:
    """Whether the XML version is one that not every release of libhwloc 2 can read."""
    return int(root.get("version").partition(".")[0] or 1) > COMMON_VERSION


def normalise(root: Element) -> str:
    """Write the topology as libhwloc needs it.

    Its parser depends on details that XML tools freely change, such as the order of attributes.
    """
    root.attributes = {k: v for k, v in root.attributes.items() if k == "version"}
    for element in root.walk():
        element.children = [child for child in element.children if child.tag != "userdata"]
        if "type" in element.attributes:  # It must come first.
            element.attributes = {"type": element.get("type")} | element.attributes
        if element.tag in ("indexes", "u64values"):
            element.text = "".join(f"{word} " for word in element.text.split())
            element.attributes["length"] = str(len(element.text))
    return xmltree.write(root)
