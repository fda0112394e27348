"""`fluxres resource explain`."""

import re

import pytest

from tests.config.files import answer, entry, r_of, write
from tests.instance import error_line
from tests.topology.machines import machine


@pytest.fixture(scope="module")
def cluster(module_instance, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    text = '[resource]\npath = "R"\nexclude = "n1"\n' + entry("n[0-1]", cores="0-1")
    text += entry("n0", properties=["fast"]) + entry("n[2-5]", memory="8G")
    write(folder / "site.toml", text)
    write(folder / "R", r_of("0", "n0", core="0-7", gpu="0"))
    write(folder / "node.xml", machine())
    words = "--size 4 --config site.toml --hwloc-xml node.xml"
    return module_instance(*words.split(), cwd=folder)


def explain(cluster, *targets, **options):
    return cluster.cli("resource", "explain", *targets, **options)


def test_each_fact_names_its_source(cluster):
    assert explain(cluster, "n0", rank=3).stdout.splitlines() == [
        "n0, rank 0: up",
        "  cores      0-1 from config (site.toml)",
        "  cores      not used: 0-7 from R (R)",
        "  gpus       0 from R (R)",
        "  properties fast from config (site.toml)",
    ]


def test_hwloc_fills_in_what_no_source_gives(cluster):
    [story] = answer(cluster, "resource", "explain", "n2")
    claims = story["facts"]["cores"] + story["facts"]["memory"]
    assert [(claim["value"], claim["source"], claim["used"]) for claim in claims] == [
        ("0-3", "hwloc", True),
        ("8G", "config", True),
        ("2G", "hwloc", False),
    ]


def test_ranks_with_one_story_are_told_together(cluster):
    lines = explain(cluster, "n1", "n[2-5]").stdout.splitlines()
    assert [line for line in lines if line.startswith("n")] == [
        "n1, rank 1: down (excluded)",
        "n[2-3], ranks 2-3: up",
        "n[4-5], ranks 4-5: down (offline, unknown)",
    ]


def test_a_drain_is_told_as_inert_text(cluster):
    cluster.cli("resource", "drain", "n3", "bad\x1b[2J\nfan")
    text = explain(cluster, "3").stdout
    cluster.cli("resource", "undrain", "n3")
    assert re.search(r"down \(drained\)\n  drained +by admin \(\w.*: bad\\x1b\[2J\\nfan\n", text)


def test_an_unknown_host(cluster):
    assert "no host n9" in error_line(explain(cluster, "n9", check=False))
