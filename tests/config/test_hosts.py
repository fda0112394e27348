"""Configured hosts, as an admin names them in an instance."""

import pytest

from tests.config.files import answer, drains, entry, r_of, write
from tests.instance import error_line
from tests.model.graph.samples import site
from tests.topology.machines import machine

HOSTS = "w01,w3,w003,7a,10-node,1e3,n3,twin,twin,a.x.org,a.y.org,b1234567890"


@pytest.fixture(scope="module")
def odd_names(module_instance):
    entries = f'resource.config=[{{hosts="{HOSTS}", cores="0"}}]'
    return module_instance("--simulate", "--conf", entries)


@pytest.mark.parametrize(
    ("typed", "ranks"),
    [
        ("w01,w003", "0,2"),
        ("7a", "3"),
        ("10-node", "4"),
        ("1e3", "5"),
        ("n3.example.org", "6"),
        ("N3\n", "6"),
        ("w3, n3", "1,6"),
        ("twin", "7-8"),
        ("b1234567890", "11"),
        ("5,4,4", "4-5"),
    ],
)
def test_what_a_drain_means(odd_names, typed, ranks):
    odd_names.cli("resource", "drain", typed)
    client = odd_names.client()
    drained = list(client.rpc("resource.status")["drain"])
    client.rpc("resource.undrain", {"targets": typed})
    assert drained == [ranks]


@pytest.mark.parametrize(
    ("typed", "fault"),
    [("a", "any of a.x.org, a.y.org"), ("5-1", "runs backwards"), ("w[1-3", "never closed")],
)
def test_what_no_drain_can_mean(odd_names, typed, fault):
    assert fault in error_line(odd_names.cli("resource", "drain", typed, check=False))


def test_a_drain_follows_its_host_through_changes_of_the_config(instance):
    def start(hosts):
        config = write("site.toml", entry(hosts, cores="0"))
        return instance("--simulate", "--statedir", "state", "--config", config)

    with start("n[0-3]") as cluster:
        cluster.cli("resource", "drain", "n2", "bad fan")
    with start("new,n[0-3]") as cluster:
        assert [row["ranks"] for row in answer(cluster, "resource", "drain")] == ["3"]
    with start("n[0-1,3-4]") as cluster:
        assert drains(cluster) == {}
    assert drains(start("n[2,9]")) == {"n2": "bad fan"}


def test_a_host_can_be_excluded_before_it_is_probed(instance):
    words = "--size 3 --hosts n[0-2] --conf resource.exclude=n1 --hwloc-xml"
    cluster = instance(*words.split(), write("node.xml", machine()))
    assert answer(cluster, "resource", "list", "-s", "free")[0]["nodelist"] == "n[0,2]"
    [story] = answer(cluster, "resource", "explain", "n1")
    assert (story["why"], story["facts"]["cores"][0]["value"]) == (["excluded"], "0-3")


def test_r_and_jgf_join_by_host_name_whatever_their_ranks(instance):
    jgf = site()
    for rank, path in enumerate(["rack0/n0", "rack0/n1", "rack1/n2", "rack1/n3"]):
        jgf.metadata(f"/c/{path}")["rank"] = rank
    jgf.add("gpu", "/c/rack0/n0/gpu2")
    write("graph", jgf.document)
    write("R", r_of("0-3", "n[3,2,1,0]", core="0-3"))
    cluster = instance("--simulate", "--conf", "resource.path=R", "--conf", "resource.jgf=graph")
    execution = answer(cluster, "resource", "discover")["resources"]["execution"]
    assert execution["nodelist"] == ["n[3,2,1,0]"]
    assert [(e["rank"], e["children"]["gpu"]) for e in execution["R_lite"]] == [
        ("0-2", "0-1"),
        ("3", "0-2"),
    ]
    cluster.cli("resource", "drain", "--under", "rack0")
    assert [row["ranks"] for row in answer(cluster, "resource", "drain")] == ["2-3"]
