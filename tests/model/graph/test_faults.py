import io
import json
import random

import pytest

from fluxres.model import InputError
from fluxres.model.graph import (
    decode_jgf,
    draw_tree,
    jsonstream,
    read,
    read_document,
    read_jgf,
    table,
)
from tests.model.graph.samples import Jgf, file_of, round_trip, site

NODE = "/c/rack0/n0"
CORE = f"{NODE}/socket0/core0"


def refusal(file):
    with pytest.raises(InputError) as caught:
        read_jgf(file)
    assert str(caught.value).isprintable()
    return str(caught.value)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (NODE, "99", "there is no vertex '99'"),
        ("gone", NODE, "there is no vertex 'gone'"),
        (CORE, "/c", "cycle"),
        (CORE, "/c/rack0", "cycle"),
        ("/c/rack0", "/c", "cycle"),
        (NODE, NODE, "cycle"),
        ("/c/rack1", NODE, "keep one parent"),
    ],
)
def test_a_bad_edge_is_named(source, target, cause):
    jgf = site()
    jgf.link(source, target)
    message = refusal(file_of(jgf.document))
    assert message.startswith(f"edge '{source}'")
    assert f"-> '{target}'" in message
    assert cause in message


@pytest.mark.parametrize(
    ("id_", "change", "cause"),
    [
        (CORE, {"type": None}, "the key 'type' is missing"),
        (CORE, {"paths": "/c"}, "metadata.paths: expected an object, found a string"),
        (CORE, {"paths": {"containment": "core0"}}, "is no path"),
        (CORE, {"paths": {}}, "metadata.paths: it is empty"),
        (CORE, {"paths": {"containment": CORE, "power": "core0"}}, "is no path"),
        (f"{NODE}/socket1/memory0", {"paths": {"containment": "c/memory0"}}, "is no path"),
        (CORE, {"paths": {"containment": "/a" * 65}}, "limit of 64 levels"),
        (CORE, {"id": 2**24}, "a core needs a number"),
        (f"{NODE}/socket1/core3", {"id": 0}, "another core with id 0"),
        (CORE, {"size": "1"}, "metadata.size: expected an integer"),
        (CORE, {"type": "node"}, "a node inside node"),
        (CORE, {"type": "memory", "unit": "KW"}, "no unit of memory"),
        (NODE, {"rank": True}, "metadata.rank: expected an integer"),
        (NODE, {"name": "a b\n"}, "is no host name"),
        (NODE, {"name": "a" * 5000}, "limit of 4096 characters"),
        (NODE, {"properties": {"a|b": ""}}, "bad property name"),
    ],
)
def test_a_bad_vertex_is_named(id_, change, cause):
    jgf = site()
    jgf.metadata(id_).update(change)
    message = refusal(file_of(jgf.document))
    assert message.startswith(f"vertex '{id_}'")
    assert cause in message


def two_of_rank_0(jgf):
    jgf.metadata(NODE)["rank"] = jgf.metadata("/c/rack0/n1")["rank"] = 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda jgf: jgf.nodes.append(jgf.nodes[3]), "an earlier vertex has the same id"),
        (lambda jgf: jgf.nodes.insert(2, []), "graph.nodes[2]: expected an object"),
        (lambda jgf: jgf.edges[1].pop("target"), "graph.edges[1]: the key 'target' is missing"),
        (lambda jgf: jgf.edges.clear(), "is in no node"),
        (lambda jgf: jgf.link(NODE, "/c/rack0/n1", subsystem="torus"), "joins two nodes"),
        (lambda jgf: jgf.document["graph"].update(nodes={}), "graph.nodes: expected an array"),
        (lambda jgf: jgf.document.clear(), "the key 'graph' is missing"),
        (two_of_rank_0, "has rank 0 too"),
    ],
)
def test_other_faults(change, cause):
    jgf = site()
    change(jgf)
    assert cause in refusal(file_of(jgf.document))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "line 1, column 1: the file ends before its JSON does"),
        (b'{"graph":\n {"nodes": [{"id": "1', "line 2, column 22: the file ends before"),
        (
            b'{"graph": {"nodes": []}\n\n "x": 1}',
            "line 3, column 2: this is not JSON (expected ','",
        ),
        (b'{"graph": {"nodes": []}} {}', "more after the JSON document"),
        (b'{"graph": {"nodes": [], "nodes": []}}', "this key stands twice"),
        (b'{"graph":\n "\xff"}', "line 2, column 3: this is not UTF-8"),
        (b'{"x": NaN}', "NaN"),
        (b'{"x": ' + b"[" * 64 + b"]" * 64 + b"}", "nested more than 64 deep"),
        (b'{"graph": {"nodes": ' + b"[" * 10**6, "nested more than 64 deep"),
        (b'{"graph": {"nodes": ["' + b"x" * 2**23, "limit of 4194304 characters"),
        (b'{"a": "%s", "b": "%s"}' % (b"x" * 2**21, b"x" * 2**21), "limit of 4194304 characters"),
        (b'{"a": [' + b"[]," * 2**18 + b"[]]}", "262144 arrays and objects"),
    ],
    ids=range(12),
)
def test_bad_json(text, message):
    assert message in refusal(io.BytesIO(text))


def test_a_fault_far_into_the_file_has_its_line():
    lines = json.dumps(site(nodes=200).document, indent=1).splitlines()
    lines[-1000] += " ?"
    assert refusal(io.BytesIO("\n".join(lines).encode())).startswith(f"line {len(lines) - 999},")


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("w+b") as file:
        file.truncate(2**31 + 1)
        assert "limit of 2 GiB" in refusal(file)


@pytest.mark.parametrize(
    ("module", "limit", "unit"),
    [
        (read, "MAX_VERTICES", "vertices"),
        (table, "MAX_VERTICES", "vertices"),
        (table, "MAX_EDGES", "edges"),
        (jsonstream, "MAX_FILE_BYTES", "GiB"),
    ],
)
def test_counted_limits(module, limit, unit, monkeypatch):
    monkeypatch.setattr(module, limit, 10)
    assert f" {unit}: " in refusal(file_of(site().document))


def test_containment_past_the_depth_limit():
    jgf = Jgf()
    for level in range(65):
        jgf.add("level", f"/l{level}")
    for level in range(64):
        jgf.link(f"/l{level}", f"/l{level + 1}")
    assert "limit of 64 levels" in refusal(file_of(jgf.document))


JUNK = [None, True, -1, -2, 0, 3, 2**70, 1.5, "", "/", "//x", "core", "node", "gpu", "memory", "pu"]
JUNK += ["socket", "in", "power", "containment", "\x01\ud800", NODE, CORE, "/c", [], [[]], {}]
JUNK += [{"a": 1}, {"power": "/x"}, {"memory": 5}, {"shape": {"core": "0-3", "pus": 8}}]
KEYS = ["id", "rank", "name", "basename", "fluxres", "properties", "subsystem", "metadata"]


def mutate(value, rng):
    """Replace, add or drop something at a random depth."""
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.93:
        mutate(value[key], rng)
    elif rng.random() < 0.2:
        del value[key]
    else:
        key = rng.choice(KEYS) if isinstance(value, dict) and rng.random() < 0.4 else key
        value[key] = json.loads(json.dumps(rng.choice(JUNK)))


def check_mutant(seed):
    rng, document = random.Random(seed), site(nodes=1).document
    for _ in range(rng.randint(1, 3)):
        mutate(document, rng) if document else None
    try:
        resources, graph = read_jgf(file_of(document))
    except InputError as error:
        return str(error).isprintable()
    assert decode_jgf(document) == (resources, graph)
    assert round_trip(resources, graph)[0] == resources
    return all(line.isprintable() for line in draw_tree(resources, graph, {}))


def test_a_mutant_is_refused_in_one_line_or_survives_a_round_trip():
    assert [seed for seed in range(400) if not check_mutant(seed)] == []


def test_every_cut_of_a_file_is_refused():
    data = json.dumps({"version": 1, "scheduling": site(1, 1).document}).encode()
    for end in range(0, len(data), 3):
        with pytest.raises(InputError, match=r"^line 1, column \d+: "):
            read_document(io.BytesIO(data[:end]))
