"""Reads the documents that the R tools work on, and writes their result."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json, warn
from fluxres.config.files import opened
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.graph import Document, Graph, read_document, read_documents, write_jgf
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import align
from fluxres.model.shape import Shape


class Input(NamedTuple):
    """One document's resources, with its graph if it has one."""

    resources: ResourceSet
    graph: Graph | None = None
    is_r: bool = True

    @classmethod
    def of(cls, document: Document) -> "Input":
        resources = document.jgf if document.r is None else document.r
        assert resources is not None, "a document is R or JGF"
        return cls(resources, document.graph, document.r is not None)


def add_files(parser: Parser) -> None:
    parser.add("files FILE", "R or JGF; without any, the documents on stdin", nargs="*")
    parser.add_json()


def read_one(path: str) -> Input:
    _refuse_terminal(path)
    with opened(path) as file:
        return Input.of(read_document(file))


def read_all(paths: Sequence[str], least: int = 1) -> list[Input]:
    """Read every document in these files, or on stdin. Fewer than `least` is an error."""
    inputs: list[Input] = []
    for path in paths or ["-"]:
        _refuse_terminal(path)
        with opened(path) as file:
            inputs += map(Input.of, read_documents(file))
    if len(inputs) < least:
        raise InputError(
            f"{least} or more documents are needed, and there are {len(inputs)}: "
            "name their files, or give them on stdin"
        )
    return _joined_by_host(inputs)


def probed(xml_path: str | None) -> tuple[Shape, int]:
    """The cores and GPUs, and the bytes of memory, of an hwloc XML file or of this machine."""
    from fluxres.config.hwloc import probe_now

    return probe_now(xml_path)[:2]


def equal_nodes(nodes: Nodes, shape: Shape, memory_bytes: int) -> ResourceSet:
    memory = [(memory_bytes, nodes.ranks)] if memory_bytes else []
    return ResourceSet(nodes, rankmap.group([(shape, nodes.ranks)]), rankmap.group(memory))


def _joined_by_host(inputs: list[Input]) -> list[Input]:
    """Give a host the same rank in every input: its rank in R, or else in the first JGF."""
    if all(one.is_r for one in inputs):
        return inputs
    nodes = Nodes.union_of(one.resources.nodes for one in inputs if one.is_r)
    for place, one in enumerate(inputs):
        if not one.is_r:
            inputs[place] = one._replace(resources=align(one.resources, nodes))
            nodes = Nodes.union_of([nodes, inputs[place].resources.nodes])
    return inputs


def _refuse_terminal(path: str) -> None:
    if path == "-" and sys.stdin.isatty():
        raise UsageError("name a file, or pipe a document in")


def carried_graph(inputs: Sequence[Input]) -> Graph | None:
    """The graph for the result: the first one that came inside an R document."""
    graphs = [one.graph for one in inputs if one.is_r and one.graph]
    if graphs and any(other.hosts.without(graphs[0].hosts) for other in graphs[1:]):
        warn("only the first graph is kept: the hosts that it lacks will hang under its root")
    others = [one.resources.scheduling for one in inputs if one.resources.scheduling]
    if any(other != others[0] for other in others):
        warn("the documents differ under 'scheduling', which is not merged: only one's is kept")
    return graphs[0] if graphs else None


def print_r(resources: ResourceSet, graph: Graph | None = None) -> None:
    """Print R, with `graph` under its `scheduling` key. A graph is written in chunks."""
    if graph is None:
        print_json(encode_r(resources))
        return
    r, scheduling = encode_r(resources._replace(scheduling=None)), resources.scheduling or {}
    kept = {key: value for key, value in scheduling.items() if key not in ("graph", "writer")}
    if kept != scheduling:
        warn("R holds one graph, so JGF is kept, and another writer's under 'scheduling' is not")
    others = "".join(f"{json.dumps(key)}: {json.dumps(value)}, " for key, value in kept.items())
    chunks = write_jgf(resources._replace(scheduling=None), graph)
    sys.stdout.write(f'{json.dumps(r)[:-1]}, "scheduling": {{{others}{next(chunks)[1:]}')
    sys.stdout.writelines(chunks)
    print("}")


def print_folded(args: Args, operation: Callable[[ResourceSet, ResourceSet], ResourceSet]) -> None:
    """Combine the documents from left to right with `operation`, and print the result."""
    inputs = read_all(args.files, least=2)
    print_r(reduce(operation, (one.resources for one in inputs)), carried_graph(inputs))
