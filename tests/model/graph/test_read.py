import io
import json
import random

import pytest

from fluxres.model import InputError, Shape, encode_r
from fluxres.model.graph import (
    Graph,
    decode_document,
    decode_jgf,
    jsonstream,
    read,
    read_document,
    read_jgf,
)
from fluxres.model.shape import Domain
from tests.model.graph.samples import Jgf, cluster, file_of, ids, site, written

NODE = "/c/rack0/n0"


def test_the_set_has_ids_layout_and_memory():
    resources, _ = decode_jgf(site().document)
    sockets = (Domain(ids("0-1"), ids("0")), Domain(ids("2-3"), ids("1")))
    assert str(resources.hosts) == "n[0-3]"
    assert resources.shapes == {Shape(ids("0-3"), ids("0-1"), sockets=sockets): ids("0-3")}
    assert resources.memory == {16 * 2**30: ids("0-3")}


def test_numa_nodes_and_threads_are_layout_and_an_empty_socket_is_not():
    jgf = Jgf()
    for path in ("node", "node/socket0", "node/socket1", "node/socket0/numanode0"):
        jgf.add(path.rpartition("/")[2].rstrip("01"), f"/{path}")
    core = jgf.add("core", "/node/socket0/numanode0/core5")
    jgf.add("pu", f"{core}/pu0"), jgf.add("pu", f"{core}/pu1")
    domains = (Domain(ids("5")),)
    assert decode_jgf(jgf.document)[0].shape_of(0) == Shape(ids("5"), ids(""), 2, domains, domains)


def test_equal_nodes_share_a_kind_and_neighbours_a_placement():
    _, few = decode_jgf(site(nodes=2).document)
    _, many = decode_jgf(site(nodes=50).document)
    assert (len(many.kinds), len(many.placements)) == (1, 2)
    assert len(json.dumps(many.to_json())) < len(json.dumps(few.to_json())) + 10


def test_ranks_follow_host_names_after_any_that_are_given():
    jgf = site(nodes=6)
    assert str(decode_jgf(jgf.document)[0].hosts) == "n[0-11]"
    jgf.metadata("/c/rack1/n10")["rank"] = 4
    resources, _ = decode_jgf(jgf.document)
    assert (str(resources.ranks), str(resources.hosts)) == ("4-15", "n[10,0-9,11]")


def test_nodes_with_no_part_one_part_or_parts_at_other_paths_differ_in_kind():
    jgf = Jgf()
    for number, cores in enumerate([0, 1, 1, 2, 2, 2]):
        node = jgf.add("node", f"/n{number}")
        for core in range(cores):
            jgf.add("core", f"{node}/core{core}")
    jgf.metadata("/n5/core1")["paths"] = {"containment": "/n5/die0/core1"}
    _, graph = decode_jgf(jgf.document)
    assert [one.kind for one in graph.placement_of.values()] == [0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("type_", "metadata", "cores", "nnodes"),
    [("storage_node", {}, 1, 5), ("storage_node", {}, 0, 4), ("login", {"rank": 9}, 1, 5)],
)
def test_what_else_is_a_target(type_, metadata, cores, nnodes):
    jgf = site()
    jgf.add(type_, "/c/other", **metadata)
    for core in range(cores):
        jgf.add("core", f"/c/other/core{core}")
    assert decode_jgf(jgf.document)[0].nnodes == nnodes


@pytest.mark.parametrize(
    ("given", "names"), [({"fast": "", "gen": "3"}, ["fast", "gen=3"]), (["fast"], ["fast"])]
)
def test_properties_of_a_node(given, names):
    jgf = site()
    jgf.metadata(NODE)["properties"] = given
    assert decode_jgf(jgf.document)[0].properties == dict.fromkeys(names, ids("0"))


def shuffled(jgf):
    random.Random(1).shuffle(jgf.nodes), random.Random(2).shuffle(jgf.edges)


def edges_first(jgf):
    jgf.document["graph"] = {"edges": jgf.edges, "nodes": jgf.nodes}


def integer_ids(jgf):
    numbers = {vertex["id"]: number for number, vertex in enumerate(jgf.nodes)}
    for vertex in jgf.nodes:
        vertex["id"] = numbers[vertex["id"]]
    for edge in jgf.edges:
        edge.update(source=numbers[edge["source"]], target=str(numbers[edge["target"]]))


def old_edges_both_ways(jgf):
    for edge in list(jgf.edges):
        given = edge.get("metadata", {})
        subsystem = given.get("subsystem", "containment")
        edge["metadata"] = {"name": {subsystem: given.get("relationship", "contains")}}
        back = "in" if subsystem == "containment" else "drawn"
        jgf.link(edge["target"], edge["source"], name={subsystem: back})


def unmarked_edges_both_ways(jgf):
    for edge in list(jgf.edges):
        jgf.link(edge["target"], edge["source"], **edge.get("metadata", {}))


def typed_by_hand(jgf):
    jgf.metadata(f"{NODE}/socket0/core0")["type"] = " Core"


@pytest.mark.parametrize(
    "change",
    [
        shuffled,
        edges_first,
        typed_by_hand,
        integer_ids,
        old_edges_both_ways,
        unmarked_edges_both_ways,
    ],
)
def test_other_spellings_give_the_same_values(change):
    jgf = site()
    change(jgf)
    assert read_jgf(file_of(jgf.document)) == decode_jgf(site().document)


@pytest.mark.parametrize("window", [1, 7, 100, 2**20])
def test_bom_crlf_and_blank_lines_through_any_window(window, monkeypatch):
    monkeypatch.setattr(jsonstream, "_READ_BYTES", window)
    monkeypatch.setattr(jsonstream, "_BATCH_CHARS", 400)
    jgf = site()
    jgf.metadata("/c")["properties"] = {"owner": 'é😀"},{\\' * 200}
    text = json.dumps({"n": 1234.5} | jgf.document, indent=1, ensure_ascii=False)
    saved = f"\n{text}\n".replace("\n", "\r\n\r\n").encode("utf-8-sig")
    assert read_jgf(io.BytesIO(saved)) == decode_jgf(jgf.document)


@pytest.mark.parametrize("small_chars", [2**20, 100], ids=["taken whole", "streamed"])
def test_r_gives_up_its_graph_and_keeps_other_keys(small_chars, monkeypatch):
    monkeypatch.setattr(read, "_SMALL_SCHEDULING_CHARS", small_chars)
    jgf, r = site(nodes=10), cluster("n[0-3]")
    document = encode_r(r) | {"scheduling": jgf.document | {"writer": "fluxion:jgf", "more": 1}}
    resources, graph = decode_jgf(jgf.document)
    rest = r._replace(scheduling={"more": 1})
    assert read_jgf(file_of(document)) == (resources, graph)
    assert read_document(file_of(document)) == decode_document(document) == (rest, resources, graph)


@pytest.mark.parametrize(
    "scheduling",
    [None, {}, {"graph": "a.json"}, {"graph": {"x": 1}}, {"graph": {"nodes": [1]}, "writer": "x"}],
)
def test_scheduling_that_is_not_jgf_stays_opaque(scheduling):
    r = cluster("n[0-3]")._replace(scheduling=scheduling)
    assert read_document(file_of(encode_r(r))) == (r, None, None)


def test_shorthand_gets_its_cores_from_r():
    jgf = Jgf()
    jgf.add("cluster", "/c"), jgf.add("node", "/c/n0", exclusive=True)
    scheduling = jgf.document | {"writer": "fluxion:jgf_shorthand"}
    resources, _, graph = read_document(
        file_of(encode_r(cluster("n0")) | {"scheduling": scheduling})
    )
    assert decode_jgf(written(resources, graph))[0] == cluster("n0")


def test_a_bad_compact_graph_is_refused():
    with pytest.raises(InputError, match="bad compact graph"):
        Graph.from_json({"parts": [1]})
