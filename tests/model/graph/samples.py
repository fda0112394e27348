"""Small graphs, and ways to look at JGF."""

import io
import json

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape
from fluxres.model.graph import read_jgf, write_jgf
from fluxres.model.nodes import Nodes

ids = IdSet.parse


class Jgf:
    """Builds a document with the fewest keys allowed. A vertex's id is its first path."""

    def __init__(self):
        self.nodes, self.edges = [], []
        self.document = {"graph": {"nodes": self.nodes, "edges": self.edges}}

    def add(self, type_, path, subsystem="containment", **metadata):
        metadata |= {"type": type_, "paths": {subsystem: path}}
        self.nodes.append({"id": path, "metadata": metadata})
        if parent := path.rpartition("/")[0]:
            self.link(
                parent, path, **{} if subsystem == "containment" else {"subsystem": subsystem}
            )
        return path

    def link(self, source, target, **metadata):
        edge = {"source": source, "target": target}
        self.edges.append(edge | {"metadata": metadata} if metadata else edge)

    def metadata(self, id_):
        return next(vertex["metadata"] for vertex in self.nodes if vertex["id"] == id_)

    def feed(self, source, target):
        above = self.metadata(source)["paths"]["power"]
        self.metadata(target)["paths"]["power"] = f"{above}/{target.rpartition('/')[2]}"
        self.link(source, target, subsystem="power", relationship="supplies_to")


def site(racks=2, nodes=2):
    """Each rack has an SSD and a PDU; each node two sockets, a disk and a share of power."""
    jgf = Jgf()
    jgf.add("cluster", "/c")
    jgf.add("panel", "/panel", "power")
    for r in range(racks):
        rack = jgf.add("rack", f"/c/rack{r}")
        jgf.add("ssd", f"{rack}/ssd0", size=512, unit="GiB")
        jgf.feed("/panel", pdu := jgf.add("pdu", f"{rack}/pdu{r}"))
        for n in range(r * nodes, (r + 1) * nodes):
            jgf.feed(pdu, node := jgf.add("node", f"{rack}/n{n}"))
            jgf.add("disk", f"{node}/disk0", size=100, unit="GB", properties={"mount": "/tmp"})
            jgf.add("power", f"/panel/pdu{r}/n{n}/power0", "power", size=2, unit="KW")
            jgf.edges[-1]["source"] = node
            for s in range(2):
                socket = jgf.add("socket", f"{node}/socket{s}")
                jgf.add("memory", f"{socket}/memory0", size=8, unit="GB")
                jgf.add("gpu", f"{socket}/gpu{s}")
                for c in (2 * s, 2 * s + 1):
                    jgf.add("core", f"{socket}/core{c}")
    return jgf


def cluster(hosts, cores="0-3", gpus=""):
    nodes = Nodes.numbered(Hostlist.parse(hosts))
    return ResourceSet(nodes, {Shape(ids(cores), ids(gpus)): nodes.ranks})


def file_of(document, **options):
    return io.BytesIO(json.dumps(document, **options).encode())


def written(resources, graph=None):
    return json.loads("".join(write_jgf(resources, graph)))


def round_trip(resources, graph=None):
    return read_jgf(io.BytesIO("".join(write_jgf(resources, graph)).encode()))


def paths_in(document):
    return {p for v in document["graph"]["nodes"] for p in v["metadata"]["paths"].values()}
