import pytest

from fluxres.model import InputError
from fluxres.model.graph import decode_jgf, draw_tree, ranks_under
from tests.model.graph.samples import cluster, ids, site

NODES = cluster("n[3,2,1,0],new").nodes


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("rack0", "2-3"),
        (" RACK1\n", "0-1"),
        ("/c/rack1/", "0-1"),
        ("c / rack1", "0-1"),
        ("pdu0", "2-3"),
        ("/panel/pdu1", "0-1"),
        ("panel", "0-3"),
        ("c", "0-4"),
        ("N2", "1"),
        ("rack0/ssd0", ""),
        ("rack[0-1]", "0-3"),
        ("Rack0, n2,rack0", "1-3"),
        ("/panel/pdu[0-1]", "0-3"),
    ],
)
def test_ranks_under(name, ranks):
    assert ranks_under(decode_jgf(site().document)[1], NODES, name) == ids(ranks)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ssd0", "could be any of /c/rack0/ssd0, /c/rack1/ssd0"),
        ("rack7", "no 'rack7': use a host's name or one of c,panel,pdu[0-1],rack[0-1]"),
        ("", "no ''"),
        ("rack[0-99999]", "no 'rack2'"),
    ],
)
def test_an_unknown_or_ambiguous_name_gets_candidates(name, message):
    with pytest.raises(InputError) as caught:
        ranks_under(decode_jgf(site().document)[1], NODES, name)
    assert message in str(caught.value)


def test_the_exact_spelling_wins():
    jgf = site()
    jgf.add("rack", "/c/RACK0")
    assert ranks_under(decode_jgf(jgf.document)[1], NODES, "rack0") == ids("2-3")


def test_equal_racks_fold_and_one_with_a_node_down_stands_apart():
    resources, graph = decode_jgf(site(racks=4).document)
    assert list(draw_tree(resources, graph, {"down": ids("2"), "free": resources.ranks})) == [
        "c",
        "├─ rack[0,2-3]",
        "│  ├─ pdu[0,2-3]",
        "│  ├─ ssd0: 512 GiB, 3 in all",
        "│  └─ n[0-1,4-7]: 6 free nodes of 4 cores, 2 GPUs, 16 GiB",
        "└─ rack1",
        "   ├─ pdu1",
        "   ├─ ssd0: 512 GiB",
        "   ├─ n2: 1 down node of 4 cores, 2 GPUs, 16 GiB",
        "   └─ n3: 1 free node of 4 cores, 2 GPUs, 16 GiB",
        "power: panel",
        "├─ pdu[0,2-3]",
        "│  └─ n[0-1,4-7]: 6 free nodes of 4 cores, 2 GPUs, 16 GiB",
        "└─ pdu1",
        "   ├─ n2: 1 down node of 4 cores, 2 GPUs, 16 GiB",
        "   └─ n3: 1 free node of 4 cores, 2 GPUs, 16 GiB",
    ]


def test_a_large_ragged_cluster_fits_80_columns():
    resources = cluster("node[0-16383]", cores="0-95", gpus="0-3")
    down = ids(",".join(map(str, range(0, 16384, 7))))
    lines = list(draw_tree(resources, None, {"down": down, "free": resources.ranks}))
    assert (
        lines[1]
        == "├─ node[0,7,14,21,28,35,42,49,56,63,70,...: 2341 down nodes of 96 cores, 4 GPUs"
    )
    assert (len(lines), max(map(len, lines)) <= 80) == (3, True)


def test_names_are_inert():
    jgf = site(1, 1)
    jgf.metadata("/c/rack0")["name"] = "r\x1b[2J\n"
    assert list(draw_tree(*decode_jgf(jgf.document), {}))[1] == "└─ r\\x1b[2J\\n"
