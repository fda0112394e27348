"""Real files from other projects, through an instance and through the R tools."""

import json
from collections import Counter

import pytest

from fluxres.model import decode_r
from tests.instance import error_line, fluxres, run
from tests.shared import CORPUS, corpus, needs_corpus, needs_flux


def discovered(form, *words, **options):
    return fluxres("start", *words, "fluxres", "resource", "discover", "-f", form, **options)


def assert_holds(text, facts):
    r = decode_r(json.loads(text))
    found = {"nodes": r.nnodes, "cores": r.ncores, "gpus": r.ngpus, "nodelist": str(r.hosts)}
    found |= {"memory_bytes": r.memory_bytes, "pus": sum(s.pus for s in r.shapes), "short": str(r)}
    assert {key: found[key] for key in facts if key in found} == {
        key: value for key, value in facts.items() if key in found
    }


@pytest.mark.parametrize(("path", "facts"), corpus("hwloc"))
def test_hwloc(path, facts):
    results = [
        discovered("R", "--hwloc-xml", path, check=False),
        fluxres("R", "convert", path, check=False),
    ]
    for result in results:
        if "error" not in facts:
            assert_holds(result.stdout, facts)
        elif result.returncode:
            assert "XML version 3.0" in error_line(result) and "own is 2.0" in error_line(result)
    assert results[0].stdout == results[1].stdout


@pytest.mark.parametrize(("path", "facts"), corpus("jgf"))
def test_jgf(path, facts):
    texts = [
        discovered("jgf", "--simulate", "--conf", f"resource.jgf={path}").stdout,
        fluxres("R", "convert", "--to", "jgf", path).stdout,
    ]
    for text in texts:
        graph = json.loads(text)["graph"]
        assert Counter(vertex["metadata"]["type"] for vertex in graph["nodes"]) == facts["types"]
        assert (len(graph["nodes"]), len(graph["edges"])) == (facts["vertices"], facts["edges"])
    assert_holds(fluxres("R", "decode", input=texts[0]).stdout, facts)
    assert_holds(fluxres("R", "decode", path).stdout, facts)


@pytest.mark.parametrize(("path", "facts"), corpus("R"))
def test_r(path, facts):
    assert_holds(fluxres("R", "decode", path).stdout, facts)
    from_zero = f"rank[0-{facts['nodes'] - 1}]/{facts['short'].partition('/')[2]}"
    result = discovered("R", "--simulate", "--conf", f"resource.path={path}")
    assert_holds(result.stdout, facts | {"short": from_zero})


@needs_corpus
@needs_flux
@pytest.mark.parametrize("name", ["hwloc/sierra.xml", "jgf/rabbit.json", "R/rfc20-example.R"])
def test_flux_decodes_our_r(name):
    text = fluxres("R", "convert", "--to", "R", "--keep-graph", CORPUS / name).stdout
    theirs = run("flux", "R", "decode", "-snr", input=text).stdout
    assert theirs == fluxres("R", "decode", "-snr", input=text).stdout
