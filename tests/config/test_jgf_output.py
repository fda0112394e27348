"""The JGF that an instance and the R tools print."""

import json
import shutil

import pytest

from fluxres.model import IdSet
from fluxres.model.graph import decode_jgf
from tests.config.files import r_of, write
from tests.instance import fluxres
from tests.model.graph.samples import paths_in, site
from tests.model.graph.test_fluxion import allocate, want

needs_fluxion = pytest.mark.skipif(
    not shutil.which("resource-query"), reason="Fluxion's resource-query is not on PATH"
)
DOCUMENT = site(racks=8, nodes=40).document
SOCKETS = want("socket", 2, want("core", 2), want("gpu", 1))


@pytest.fixture(scope="module")
def cluster(module_instance, tmp_path_factory):
    path = write(tmp_path_factory.mktemp("site") / "graph.json", DOCUMENT)
    return module_instance("--size", 3, "--fanout", 1, "--conf", f"resource.jgf={path}")


def whole(cluster, *words, rank=0):
    return cluster.cli("resource", "discover", "--format", "jgf", *words, rank=rank).stdout


def pieces(cluster, rank):
    return [json.loads(line) for line in whole(cluster, "--json", rank=rank).splitlines()]


def test_racks_power_and_storage_survive(cluster):
    text = whole(cluster)
    assert decode_jgf(json.loads(text)) == decode_jgf(DOCUMENT)
    assert whole(cluster, rank=2) == text


def test_pieces_add_up_to_the_whole_on_any_rank(cluster):
    responses = pieces(cluster, rank=2)
    documents = [response["resources"] for response in responses]
    assert [response["complete"] for response in responses[-2:]] == [False, True]
    assert set().union(*map(paths_in, documents)) == paths_in(DOCUMENT)
    assert documents == [response["resources"] for response in pieces(cluster, rank=0)]
    joined = fluxres("R", "merge", input="".join(map(json.dumps, documents))).stdout
    assert json.loads(joined) == json.loads(cluster.cli("resource", "discover").stdout)


def test_some_ranks_bring_their_own_rack_only(cluster):
    paths = paths_in(json.loads(whole(cluster, "--include", "n40")))
    assert {"/c/rack1/n40", "/c/rack1/ssd0", "/panel/pdu1"} <= paths
    assert not {"/c/rack0", "/c/rack1/n41"} & paths


@needs_fluxion
def test_fluxion_allocates_from_the_whole_and_from_each_piece(cluster, tmp_path):
    assert allocate(tmp_path, whole(cluster), 320, SOCKETS).ncores == 1280
    for response in pieces(cluster, rank=2):
        ranks = IdSet.parse(response["ranks"])
        job = allocate(tmp_path, json.dumps(response["resources"]), len(ranks), SOCKETS)
        assert job.ranks == ranks


@needs_fluxion
def test_fluxion_allocates_from_converted_r(tmp_path):
    text = fluxres("R", "convert", write("R", r_of("4-5", "b,a", core="0-7", gpu="0"))).stdout
    job = allocate(tmp_path, text, 2, want("core", 8), want("gpu", 1))
    assert (str(job), str(job.hosts)) == ("rank[4-5]/core[0-7],gpu0", "b,a")
