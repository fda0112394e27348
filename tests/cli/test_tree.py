"""`fluxres resource list --tree`, and drains by the graph."""

import pytest

from tests.config.files import drains, write
from tests.instance import error_line
from tests.model.graph.samples import site

NODES = "nodes of 4 cores, 2 GPUs, 16 GiB"


@pytest.fixture(scope="module")
def shared_cluster(module_instance, tmp_path_factory):
    path = write(tmp_path_factory.mktemp("site") / "graph.json", site(racks=3).document)
    return module_instance("--simulate", "--conf", f"resource.jgf={path}")


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.client().rpc("resource.undrain", {"targets": "0-5", "mode": "update"})


def tree(cluster, *words):
    return cluster.cli("resource", "list", "--tree", *words).stdout.splitlines()


def test_equal_racks_are_folded(cluster):
    assert tree(cluster) == [
        "c",
        "└─ rack[0-2]",
        "   ├─ pdu[0-2]",
        "   ├─ ssd0: 512 GiB, 3 in all",
        f"   └─ n[0-5]: 6 free {NODES}",
        "power: panel",
        "└─ pdu[0-2]",
        f"   └─ n[0-5]: 6 free {NODES}",
    ]


def test_a_drained_rack_stands_apart(cluster):
    cluster.cli("resource", "drain", "--under", "rack1", "power", "work")
    assert drains(cluster) == {"n[2-3]": "power work"}
    assert {"├─ rack[0,2]", "└─ rack1", f"   └─ n[2-3]: 2 down {NODES}"} <= set(tree(cluster))
    assert tree(cluster, "-s", "down")[:2] == ["c", "└─ rack1"]
    cluster.cli("resource", "undrain", "--under", "/c/rack1")
    assert drains(cluster) == {}


def test_a_drain_by_what_supplies_the_power(cluster):
    cluster.cli("resource", "drain", "--under", "pdu2")
    assert drains(cluster) == {"n[4-5]": ""}


@pytest.mark.parametrize("flags", ["--under rack0 --under rack2", "--under rack[0,2]"])
def test_a_drain_of_two_racks(cluster, flags):
    cluster.cli("resource", "drain", *flags.split(), "power")
    assert drains(cluster) == {"n[0-1,4-5]": "power"}


def test_a_second_rack_that_would_become_the_reason_is_refused(cluster):
    result = cluster.cli("resource", "drain", "--under", "rack0", "rack2", "power", check=False)
    assert "write rack0,rack2 for them all" in error_line(result)
    assert drains(cluster) == {}


@pytest.mark.parametrize(
    ("vertex", "fault"),
    [("rack9", "rack[0-2]"), ("ssd0", "could be any of"), ("rack0/ssd0", "no node lies under")],
)
def test_what_is_over_no_node(cluster, vertex, fault):
    assert fault in error_line(cluster.cli("resource", "drain", "--under", vertex, check=False))


def test_without_a_graph_all_nodes_hang_under_one_root(instance):
    cluster = instance("--conf", "fake-resources.nnodes=1000")
    assert tree(cluster) == ["cluster0", "└─ fake[0-999]: 1000 free nodes of 64 cores"]
