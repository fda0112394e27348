import json
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, Shape, encode_r, rankmap
from fluxres.model.graph import decode_jgf, jgf_pieces, to_networkx, write
from fluxres.model.nodes import Nodes
from fluxres.model.shape import Domain
from tests.model.graph.samples import Jgf, cluster, ids, paths_in, round_trip, site, written
from tests.shared import ROOT


def subsets(of):
    return st.sets(st.sampled_from(list(of))).map(IdSet) if of else st.just(of)


@st.composite
def shapes(draw):
    cores, gpus = draw(subsets(ids("0-5,900"))), draw(subsets(ids("0-2")))
    domains = st.lists(st.builds(Domain, subsets(cores), subsets(gpus)), max_size=3).map(tuple)
    return Shape(cores, gpus, draw(st.integers(0, 12)), draw(domains), draw(domains))


@st.composite
def resource_sets(draw):
    ranks = draw(subsets(ids("0-3,10,16777215")))
    names = st.sampled_from(["n0", "n1", "n01", "n3", "login", "7", "a/b", 'q"\\', "n" + "9" * 30])

    def by_rank(values):
        pairs = [(draw(values), IdSet([rank])) for rank in ranks]
        return rankmap.group(pair for pair in pairs if pair[0] is not None)

    properties = st.dictionaries(st.sampled_from(["a", "a=1", "a=", "é", "+q"]), subsets(ranks))
    start = draw(st.sampled_from([0.0, 1700000000.123456]))
    return ResourceSet(
        Nodes(ranks, Hostlist(draw(names) for _ in ranks)),
        by_rank(shapes()),
        by_rank(st.none() | st.integers(0, 2**63 - 1) | st.sampled_from([2**20, 2**34, 2**34 + 1])),
        rankmap.group(draw(properties).items()),
        start,
        draw(st.sampled_from([0.0, start + 60])),
        draw(st.integers(0, 3)),
        draw(st.sampled_from([None, {}, {"writer": "x", "graph": {"nodes": [1.5, None]}}])),
    )


@pytest.fixture(scope="module")
def site_graph():
    return decode_jgf(site().document)[1]


@settings(max_examples=50)
@given(resource_sets())
def test_jgf_loses_nothing_of_a_set_and_the_set_wins_over_a_graph(site_graph, resources):
    again, _ = round_trip(resources)
    assert again == resources
    assert encode_r(again) == encode_r(resources)

    again, _ = round_trip(resources, site_graph)
    assert (again.nodes, again.properties) == (resources.nodes, resources.properties)
    assert again.ranks_by_ids() == resources.ranks_by_ids()
    for rank in resources.ranks:
        shape = resources.shape_of(rank)
        assert again.shape_of(rank) == shape or not shape.has_layout
        assert resources.memory_of(rank) in (None, again.memory_of(rank))


def test_without_a_graph_nodes_hang_under_a_cluster():
    shape = Shape(ids("0-1"), ids("0"), sockets=(Domain(ids("0")), Domain(ids("1"))))
    resources = cluster("n7")._replace(shapes={shape: ids("0")}, memory={2**33: ids("0")})
    inside = ["socket0", "socket0/core0", "socket1", "socket1/core1", "gpu0", "memory0"]
    expected = {"/cluster0", "/cluster0/n7", *(f"/cluster0/n7/{part}" for part in inside)}
    assert paths_in(written(resources)) == expected


def test_every_element_has_the_keys_of_rfc_40():
    graph = written(*decode_jgf(site().document))["graph"]
    keys = {"type", "uuid", "basename", "name", "id", "properties", "size", "unit", "paths"}
    assert all(keys <= vertex["metadata"].keys() for vertex in graph["nodes"])
    assert len({uuid.UUID(v["metadata"]["uuid"]) for v in graph["nodes"]}) == len(graph["nodes"])
    assert all(set(edge["metadata"]) == {"subsystem", "relationship"} for edge in graph["edges"])


def test_hosts_are_placed_by_name_whatever_their_rank():
    _, graph = decode_jgf(site().document)
    paths = paths_in(written(cluster("n3,new,n3", cores="0,9"), graph))
    n3 = "/c/rack1/n3"
    assert {f"{n3}/socket0/core0", f"{n3}/core9", f"{n3}/disk0", "/c/rack1/ssd0"} <= paths
    assert {"/c/new/core0", "/c/n3/core0", "/panel/pdu1/n3/power0"} <= paths
    assert not [path for path in paths if "rack0" in path or "gpu" in path or "core1" in path]


def test_a_root_is_made_if_the_graph_has_none():
    jgf = Jgf()
    jgf.add("node", "/c/n0"), jgf.edges.clear()
    paths = paths_in(written(cluster("n0,n1", cores=""), decode_jgf(jgf.document)[1]))
    assert paths == {"/c/n0", "/cluster0", "/cluster0/n1"}


def test_valued_properties_are_split_again():
    jgf = site(1, 1)
    jgf.metadata("/c/rack0/n0")["properties"] = {"gen": "3", "fast": ""}
    vertices = (v["metadata"] for v in written(*decode_jgf(jgf.document))["graph"]["nodes"])
    assert [v["properties"] for v in vertices if v["type"] == "node"] == [{"gen": "3", "fast": ""}]


def test_an_edited_memory_vertex_wins_over_the_note():
    document = written(cluster("n0")._replace(memory={2**33 + 5: ids("0")}))
    document["graph"]["nodes"][-1]["metadata"]["size"] = 4
    assert decode_jgf(document)[0].memory == {2**32: ids("0")}


def test_a_node_past_the_limit_is_refused():
    with pytest.raises(InputError, match="rank 0 is past JGF's limit"):
        written(cluster("n0", cores="0-9999999"))


def elements(*documents):
    return {
        json.dumps(item)
        for document in documents
        for item in document["graph"]["nodes"] + document["graph"]["edges"]
    }


def tangled_site():
    """With a second feed, a fed GPU, a ring of switches, a bare rack and a lone archive."""
    jgf = site(racks=3)
    jgf.feed("/c/rack1/pdu1", "/c/rack0/n0")
    jgf.feed("/c/rack2/pdu2", "/c/rack0/n1/socket0/gpu0")
    switches = [jgf.add("switch", f"/switch{i}", "net") for i in range(3)]
    for i, switch in enumerate(switches):
        jgf.link(switch, switches[i - 1], subsystem="net")
    jgf.link("/c/rack2/n5", "/switch1", subsystem="net")
    jgf.add("ssd", jgf.add("rack", "/c/rack9") + "/ssd0")
    jgf.add("archive", "/tape", "io")
    return jgf


def test_a_tangled_graph_survives():
    jgf = tangled_site()
    resources, graph = decode_jgf(jgf.document)
    whole = written(resources, graph)
    assert paths_in(whole) == paths_in(jgf.document)
    assert len(whole["graph"]["edges"]) == len(jgf.edges)
    assert decode_jgf(whole) == (resources, graph)


@pytest.mark.parametrize("early", [ids(text) for text in ("", "0", "1,5", "0,2-3", "0-5")], ids=str)
@pytest.mark.parametrize("max_bytes", [0, 3000, 12000, 2**20])
def test_pieces_stand_alone_and_add_up_to_the_whole(early, max_bytes):
    resources, graph = decode_jgf(tangled_site().document)
    pieces = [
        *jgf_pieces(resources.select(early), graph, early, max_bytes),
        *jgf_pieces(resources, graph, resources.ranks - early, max_bytes),
    ]
    for ranks, text in pieces:
        assert decode_jgf(json.loads(text))[0] == resources.select(ranks)
    assert sorted(rank for ranks, _ in pieces for rank in ranks) == list(resources.ranks)
    assert elements(*(json.loads(t) for _, t in pieces)) == elements(written(resources, graph))


def test_pieces_are_near_their_size_even_if_rankless_vertices_fill_them():
    jgf = site(nodes=20)
    for number in range(300):
        jgf.add("ssd", f"/c/ssd{number}")
    resources, graph = decode_jgf(jgf.document)
    sizes = [len(text) for _, text in jgf_pieces(resources, graph, resources.ranks, 30_000)]
    assert all(30_000 <= size < 40_000 for size in sizes[:-1])
    assert len(sizes) > 5


def test_networkx_has_the_ranks_asked_for_and_both_subsystems():
    graph = to_networkx(*decode_jgf(site().document), ids("2"))
    names = dict(graph.nodes(data="name"))
    [node] = [id_ for id_, type_ in graph.nodes(data="type") if type_ == "node"]
    assert (names[node], graph.nodes[node]["rank"]) == ("n2", 2)
    above = {key: names[source] for source, _, key in graph.in_edges(node, keys=True)}
    assert above == {"containment": "rack1", "power": "pdu1"}


def test_without_a_graph_networkx_is_not_imported():
    program = """
import sys
from fluxres.model.graph import draw_tree, jgf_pieces, ranks_under, write_jgf
from tests.model.graph.samples import cluster
r = cluster("n[0-3]")
[*write_jgf(r, None), *jgf_pieces(r, None, r.ranks), *draw_tree(r, None, {})]
ranks_under(None, r.nodes, "cluster0")
print("networkx" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"False\n"


@pytest.mark.parametrize("chunk_chars", [1, 1000])
def test_the_size_of_chunks_does_not_change_the_text(chunk_chars, monkeypatch):
    resources, graph = decode_jgf(site().document)
    whole = list(write.write_jgf(resources, graph))
    monkeypatch.setattr(write, "_CHUNK_CHARS", chunk_chars)
    chunks = list(write.write_jgf(resources, graph))
    assert len(chunks) > len(whole) and "".join(chunks) == "".join(whole)
