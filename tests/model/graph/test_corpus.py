import json
from collections import Counter

import pytest

from fluxres.model.graph import Graph, read_jgf
from tests.model.graph.samples import round_trip, written
from tests.shared import corpus

pytestmark = pytest.mark.parametrize(("path", "facts"), corpus("jgf"))


def load(path):
    with path.open("rb") as file:
        return read_jgf(file)


def census(graph):
    """All vertices and edges, named by paths and not by ids."""
    vertices = {vertex["id"]: vertex["metadata"] for vertex in graph["nodes"]}
    pools = {
        id_: (m["type"], m.get("size", 1), m.get("unit", ""), *sorted(m["paths"].items()))
        for id_, m in vertices.items()
    }
    edges = Counter(
        (
            pools[e["source"]],
            pools[e["target"]],
            e.get("metadata", {}).get("subsystem", "containment"),
        )
        for e in graph["edges"]
    )
    given = {
        (pools[id_], key, json.dumps(m[key], sort_keys=True))
        for id_, m in vertices.items()
        for key in ("name", "basename", "id", "properties", "status")
        if m.get(key)
    }
    return Counter(pools.values()), edges, given


def test_counts_are_as_expected(path, facts):
    resources, graph = load(path)
    whole = written(resources, graph)["graph"]
    assert {
        "nodes": resources.nnodes,
        "cores": resources.ncores,
        "gpus": resources.ngpus,
        "vertices": len(whole["nodes"]),
        "edges": len(whole["edges"]),
        "types": Counter(vertex["metadata"]["type"] for vertex in whole["nodes"]),
    } == {key: value for key, value in facts.items() if key != "note"}


def test_a_round_trip_keeps_every_vertex_and_edge(path, facts):
    document = json.loads(path.read_text())
    vertices, edges, given = census(document.get("scheduling", document)["graph"])
    resources, graph = load(path)
    after = census(written(resources, graph)["graph"])
    assert (vertices, edges) == after[:2]
    assert given <= after[2]
    assert round_trip(resources, graph) == (resources, graph)
    assert Graph.from_json(json.loads(json.dumps(graph.to_json()))) == graph
