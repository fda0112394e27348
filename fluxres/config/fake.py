"""Flux's [fake-resources] table, which describes a simulated cluster of equal nodes."""

import json
import pkgutil
import runpy

from fluxres.config.hwloc import probe_now
from fluxres.config.table import Config
from fluxres.model.errors import brief
from fluxres.model.graph import Document, decode_document
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.shape import Shape


def fake_document(config: Config) -> Document:
    table = config.table["fake-resources"]
    if "nnodes" not in table:
        raise config.fault("fake-resources", "the key 'nnodes' is missing: add nnodes = 1000")
    count = int(table["nnodes"])
    with config.checking("fake-resources.host-prefix"):
        nodes = Nodes.numbered(Hostlist.parse(f"{table.get('host-prefix', 'fake')}[0-{count - 1}]"))
    cores, gpus = int(table.get("cores-per-node", 64)), int(table.get("gpus-per-node", 0))
    shape, memory, xml = Shape(IdSet.below(cores), IdSet.below(gpus)), 0, None
    if path := table.get("hwloc-xml-path"):
        shape, memory, xml = probe_now(path)[:3]
    sizes = {memory: nodes.ranks} if memory else {}
    r = encode_r(ResourceSet(nodes, {shape: nodes.ranks}, sizes))
    if not (amender := table.get("amend-r")):
        return decode_document(r)
    try:
        amend = (
            pkgutil.resolve_name(amender) if ":" in amender else runpy.run_path(amender)["amend"]
        )
        return decode_document(json.loads(json.dumps(amend(r, hwloc_xml=xml), allow_nan=False)))
    except (Exception, SystemExit) as error:
        raise config.fault(
            "fake-resources.amend-r",
            f"{type(error).__name__}: {brief(error, 400)}. "
            "Name a file or MODULE:FUNCTION whose amend(R, hwloc_xml) returns R",
        ) from None
