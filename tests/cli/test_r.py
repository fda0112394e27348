"""`fluxres R`."""

import json

import pytest

from fluxres.model.graph import decode_jgf, write_jgf
from fluxres.model.graph.limits import MAX_VALUE_CHARS
from tests.config.files import r_of, write
from tests.instance import error_line, fluxres, run
from tests.model.graph.samples import cluster, paths_in, site
from tests.shared import needs_flux
from tests.topology.machines import NVIDIA, card, machine

A = r_of("0-3", "n[0-3]", core="0-7", gpu="0-1")
A["execution"]["properties"] = {"a": "0-1", "b": "1-2"}
B = r_of("2-5", "n[2-5]", core="4-11")


def joined(*documents):
    return "".join(map(json.dumps, documents))


def tool(words, *documents, **options):
    return fluxres("R", *words.split(), input=joined(*documents), **options)


def result(words, *documents):
    return json.loads(tool(words, *documents).stdout)


def summary(document):
    [entries, [hosts]] = (document["execution"][key] for key in ("R_lite", "nodelist"))
    return hosts, {entry["rank"]: entry["children"] for entry in entries}


def test_encode():
    r = result("encode -r 4-5 -H b,a -c 5,4 -g 0 -m 1G -p fast -p big:a")
    assert summary(r) == ("b,a", {"4-5": {"core": "4-5", "gpu": "0"}})
    assert r["execution"]["properties"] == {"big": "5", "fast": "4-5"}
    assert result("decode --json -n -c memory", r) == {"nodelist": "b,a", "memory_bytes": 2**31}


def test_encode_from_hwloc(tmp_path):
    xml = write(tmp_path / "node.xml", machine([card(1, NVIDIA)]))
    r = json.loads(fluxres("R", "encode", "-H", "n[0-1]", "--xml", xml).stdout)
    counts = {"Core": 4, "PU": 4, "GPU": 1, "NUMANode": 2, "Package": 2}
    assert result("convert -t by_rank", r) == {"0-1": counts | {"memory": 2**31, "coreids": "0-3"}}


def test_cores_and_gpus_of_one_rank_merge_in_either_order():
    cores, gpus = r_of("0", "a", core="0-3"), r_of("0", "a", gpu="0")
    assert result("merge", cores, gpus) == result("merge", gpus, cores)
    assert summary(result("merge", cores, gpus)) == ("a", {"0": {"core": "0-3", "gpu": "0"}})


def test_diff_and_intersect():
    assert summary(result("diff", B, A)) == (
        "n[2-5]",
        {"2-3": {"core": "8-11"}, "4-5": {"core": "4-11"}},
    )
    assert summary(result("intersect", A, B)) == ("n[2-3]", {"2-3": {"core": "4-7"}})


def test_rerank_moves_properties_with_their_hosts():
    assert result("rerank n[3,0-2]", A)["execution"]["properties"] == {"a": "1-2", "b": "2-3"}


def test_r_to_jgf_to_r_loses_nothing():
    r = result("decode", A | {"execution": A["execution"] | {"expiration": 9.5, "nslots": 4}})
    assert r["execution"]["nslots"] == 4
    assert result("convert", result("convert", r)) == r


def test_a_graph_inside_r_follows_the_hosts():
    jgf = site().document
    r = result("rerank n[3,2,1,0]", result("convert --keep-graph", jgf))
    assert decode_jgf(result("convert", r))[1] == decode_jgf(jgf)[1]
    paths = paths_in(result("convert", result("decode -i 0", r)))
    assert "/c/rack1/n3" in paths and "/c/rack0" not in paths


def test_a_second_graph_is_not_dropped_in_silence():
    small, large = (result("convert --keep-graph", site(racks).document) for racks in (1, 2))
    assert "only the first graph is kept" in tool("merge", small, large).stderr


def test_a_graph_of_another_writer_gives_way_to_jgf():
    jgf = site().document
    foreign = A | {"scheduling": {"writer": "x", "graph": {"a": 1}, "more": 1}}
    merged = tool("merge", foreign, result("convert --keep-graph", jgf))
    r = json.loads(merged.stdout)
    assert list(r["scheduling"]) == ["more", "graph"] and "another writer" in merged.stderr
    assert "/c/rack1/n3" in paths_in(result("convert", r))


def test_jgf_joins_r_by_host_name():
    r, jgf = r_of("0-1", "n[3,1]", core="9"), site().document
    theirs = {"core": "0-3", "gpu": "0-1"}
    expected = "n[3,1,0,2]", {"0-1": theirs | {"core": "0-3,9"}, "2-3": theirs}
    assert summary(result("merge", r, jgf)) == summary(result("merge", jgf, r)) == expected
    assert summary(result("intersect", r_of("7", "n2", core="3-5"), jgf)) == (
        "n2",
        {"7": {"core": "3"}},
    )


def test_graphs_that_each_count_from_zero_merge():
    documents = (json.loads("".join(write_jgf(cluster(hosts)))) for hosts in ("a,b", "c,a"))
    assert summary(result("merge", *documents)) == ("a,b,c", {"0-2": {"core": "0-3"}})


def test_a_large_graph_is_streamed_from_a_pipe_among_other_documents():
    gap = " " * MAX_VALUE_CHARS * 9
    jgf = json.dumps(site().document).replace('"edges"', f'{gap}"edges"')
    text = f"\ufeff{jgf}\r\n\ufeff{json.dumps(r_of('9', 'x', core='0'))}\n"
    assert fluxres("R", "decode", "-c", "core", input=text).stdout == "17\n"


@pytest.mark.parametrize(
    ("words", "documents", "fault"),
    [
        ("decode", [], "stdin: line 1, column 1: the file ends before its JSON does: it is empty"),
        ("decode", [A, r_of("5,4", "a,b")], "stdin: document 2: execution.R_lite[0].rank: bad"),
        ("decode absent", [], "absent: No such file"),
        ("decode -p a|b", [A], "bad property name"),
        ("diff", [A], "2 or more documents are needed"),
        ("merge", [A, r_of("0", "x", core="0")], "rank 0 is n0 in one set and x in another"),
        ("rerank n[0-2]", [A], "3 names for 4 ranks"),
        ("rerank n[0,0-2]", [A], "repeats a name and lacks n3"),
        ("rerank n[0-4]", [A], "no host n4"),
        ("convert", [A, B], "keep one document in a file"),
        ("encode -r 0-1 -H a", [], "give one name for each rank"),
        ("encode -l -c 0", [], "give one of"),
    ],
)
def test_refusals(words, documents, fault):
    assert fault in error_line(tool(words, *documents, check=False))


@needs_flux
@pytest.mark.parametrize(
    "words",
    [
        "encode",
        "encode -H a,a,b -g 0",
        "encode -r 1-3 -c 0-3 -p a:2",
        "diff",
        "intersect",
        "decode -i 1-2,9 -x 2",
        "decode -p a,^b",
    ],
)
def test_flux_gives_the_same_set(words):
    outputs = run("flux", "R", *words.split(), input=joined(A, B)), tool(words, A, B)
    theirs, ours = (run("flux", "R", "decode", "-snr", input=o.stdout).stdout for o in outputs)
    assert ours == theirs


@needs_flux
@pytest.mark.parametrize("words", ["decode -snr -c gpu", "decode -c node", "rerank n[3,0-2]"])
def test_flux_prints_the_same(words):
    theirs, ours = run("flux", "R", *words.split(), input=joined(A)).stdout, tool(words, A).stdout
    read = json.loads if words.startswith("rerank") else str
    assert read(ours) == read(theirs)


def test_a_count_is_not_taken_for_an_id():
    assert '"0-47" for a count of 48, or "[48]"' in error_line(tool("encode -c 48", check=False))


def test_a_merge_says_when_it_drops_a_schedulers_data():
    result = tool("merge", A | {"scheduling": {"a": 1}}, B | {"scheduling": {"b": 1}})
    assert "only one's is kept" in result.stderr
