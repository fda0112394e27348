"""Fluxion's own reader loads what we write, and can allocate all of it."""

import json
import shutil
import subprocess

import pytest

from fluxres.model import Shape, decode_r
from fluxres.model.graph import decode_jgf, jgf_pieces, read_jgf, write_jgf
from fluxres.model.shape import Domain
from tests.model.graph.samples import cluster, ids, site
from tests.shared import corpus

pytestmark = pytest.mark.skipif(
    not shutil.which("resource-query"), reason="Fluxion's resource-query is not on PATH"
)


def want(type_, count, *inside):
    return {"type": type_, "count": count} | ({"with": inside} if inside else {})


def allocate(folder, jgf, nnodes, *inside):
    """The R that Fluxion gives a job of `nnodes` nodes. It must name each level in a node."""
    slot = want("slot", 1, *inside) | {"label": "task"}
    jobspec = {
        "version": 9999,
        "resources": [want("node", nnodes, slot)],
        "tasks": [{"command": ["true"], "slot": "task", "count": {"per_slot": 1}}],
        "attributes": {"system": {"duration": 60}},
    }
    (folder / "graph.json").write_text("".join(jgf))
    (folder / "job.yaml").write_text(json.dumps(jobspec))
    output = subprocess.check_output(
        ["resource-query", "-L", "graph.json", "-f", "jgf", "-F", "rv1_nosched", "-P", "low"],
        input="match allocate job.yaml\nquit\n",
        cwd=folder,
        text=True,
    )
    assert "RESOURCES=ALLOCATED" in output, output
    return decode_r(json.JSONDecoder().raw_decode(output, output.index("{"))[0])


@pytest.mark.parametrize("hosts", ["n[0-2]", "same,same,same", "login,n007,7a"])
def test_a_plain_set(hosts, tmp_path):
    shape = Shape(ids("0-3"), ids("0"), 8, (Domain(ids("0-1")), Domain(ids("2-3"))))
    resources = cluster(hosts)._replace(
        shapes={shape: ids("0-2")}, memory={2**34 + 1: ids("0-2")}, properties={"fast": ids("1")}
    )
    wanted = want("socket", 2, want("core", 2)), want("gpu", 1), want("memory", 16)
    job = allocate(tmp_path, write_jgf(resources), 3, *wanted)
    assert (job.nodes, job.properties) == (resources.nodes, resources.properties)
    assert str(job) == str(resources)


def test_a_piece(tmp_path):
    resources, graph = decode_jgf(site().document)
    [(_, text)] = jgf_pieces(resources, graph, ids("1-2"))
    sockets = want("socket", 2, want("core", 2), want("gpu", 1))
    assert str(allocate(tmp_path, text, 2, sockets)) == "rank[1-2]/core[0-3],gpu[0-1]"


@pytest.mark.parametrize(("path", "facts"), corpus("jgf"))
def test_the_corpus_written_again(path, facts, tmp_path):
    with path.open("rb") as file:
        resources, graph = read_jgf(file)
    nnodes, core = facts["types"]["node"], want("core", 1)
    wanted = want("socket", 1, core) if "socket" in facts["types"] else core
    job = allocate(tmp_path, write_jgf(resources, graph), nnodes, wanted)
    assert (job.nnodes, job.nodes) == (nnodes, resources.nodes.select(job.ranks))
