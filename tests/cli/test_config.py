"""`fluxres config check`."""

import json

import pytest

from tests.config.files import entry, r_of, write
from tests.instance import error_line, fluxres

SITE = (
    '[resource]\nexclude = "n3"\nverify.gpu = "ignore"\n'
    + entry("n[0-3]", cores="0-7", memory="32G")
    + entry("n[0-1]", gpus="0-1", properties=["fast"])
    + entry("n1", memory="64G")
    + entry("login")
)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("site.toml", SITE)
    write("R", r_of("0", "n2", core="0-3"))


def check(words, **options):
    return fluxres("config", "check", *words.split(), **options)


def test_what_a_config_gives():
    result = check("site.toml")
    assert result.stdout.splitlines() == [
        "4 Nodes, 32 Cores, 4 GPUs",
        "RANKS CORES GPUS MEMORY  PROPERTIES NODELIST",
        "0-1   0-7   0-1  32G-64G fast       n[0-1]",
        "2-3   0-7   -    32G     -          n[2-3]",
        "4     probe -    -       -          login",
        "source: config (site.toml), 5 nodes",
        "excluded: n3",
        "verify: core strict, gpu ignore, memory allow-extra",
    ]
    assert "warning: no source gives cores to rank 4" in result.stderr


def test_it_gives_what_start_does():
    words = "--config site.toml --conf resource.path=R --hosts n3 --simulate"
    found = json.loads(check(f"--json {words}").stdout)
    started = fluxres("start", *words.split(), "fluxres", "resource", "discover", "-i", "n[0-3]")
    assert found["R"] == json.loads(started.stdout)
    assert (found["nodelist"], found["excluded"], found["verify"]) == ("n[3,2,0-1]", "0", None)
    assert started.stderr == "".join(f"fluxres: warning: {text}\n" for text in found["warnings"])
    assert "rank 1: config (site.toml) gives cores 0-7, and R (R) gives 0-3" in started.stderr


def test_ranks_that_only_the_size_makes_can_be_excluded():
    assert json.loads(check("--json --size 4 --conf resource.exclude=3").stdout)["excluded"] == "3"


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("", "name one TOML file or folder"),
        ("site.toml --hwloc-xml R", "hwloc XML"),
        ("site.toml --hwloc-xml .", "has no 0.xml"),
        ("site.toml --conf resource.exclude=n9", "no host n9"),
    ],
)
def test_refusals(words, fault):
    assert fault in error_line(check(words, check=False))
