"""Where each rank's hwloc topology comes from: its machine, an XML file, or a folder of them."""

import asyncio
import os
from typing import NamedTuple

from fluxres.model.errors import InputError, inert
from fluxres.model.idset import IdSet
from fluxres.topology.probe import ProbeError, Topology, probe
from fluxres.topology.xmlfile import check_xml_file, input_key

DEFAULT_TIMEOUT_S = 30.0


class HwlocInput(NamedTuple):
    path: str = ""  # Empty for this machine.
    is_folder: bool = False
    restrict: bool = True
    timeout_s: float = DEFAULT_TIMEOUT_S

    def file_for(self, rank: int) -> str | None:
        return os.path.join(self.path, f"{rank}.xml") if self.is_folder else self.path or None

    def check(self, ranks: IdSet) -> None:
        """Refuse a bad XML file before any broker starts. Equal files are checked only once."""
        checked = set()
        for rank in ranks if self.is_folder else ranks.head(1):
            if not (path := self.file_for(rank)):
                return
            if self.is_folder and not os.path.lexists(path):
                raise InputError(
                    f"--hwloc-xml {inert(self.path)} has no {rank}.xml: a folder needs RANK.xml "
                    "for each rank. To give all ranks one topology, name the file itself"
                )
            if (key := input_key(path)) not in checked:
                check_xml_file(path)
                checked.add(key)


def probe_now(path: str | None) -> Topology:
    """Run hwloc and wait for its result. This is for callers that have no event loop.

    Of this machine's GPUs, the result has only those that this process was given.
    """
    try:
        found = asyncio.run(probe(path, timeout_s=DEFAULT_TIMEOUT_S))
        return found if path else found.masked(os.environ)
    except ProbeError as error:
        raise InputError(str(error)) from None
