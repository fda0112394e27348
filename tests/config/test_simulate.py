"""--simulate and [fake-resources]: a whole cluster on one broker."""

import json

import pytest

from fluxres.config.site import load_site
from fluxres.model import InputError
from tests.config.files import answer, drains, entry, site_of, write
from tests.instance import error_line, fluxres
from tests.topology.machines import NVIDIA, card, machine

FAKE = "[fake-resources]\nnnodes = 2\n"
AMENDER = """
def amend(R, hwloc_xml=None):
    R["scheduling"] = {"has_xml": "<topology" in (hwloc_xml or "")}
    return R
"""


def states(cluster):
    rows = answer(cluster, "resource", "list", "--skip-empty")
    return {row["state"]: (row["nodelist"], row["ncores"], row["ngpus"]) for row in rows}


def test_every_configured_rank_is_online_and_none_is_verified(instance):
    write("site.toml", "[resource]\nverify = true\n" + entry("n[0-16383]", cores="0-95", gpus="0"))
    cluster = instance("--simulate", "--config", "site.toml")
    cluster.cli("resource", "drain", "n[16380-16383]", "spare")
    assert states(cluster) == {
        "free": ("n[0-16379]", 16380 * 96, 16380),
        "down": ("n[16380-16383]", 4 * 96, 4),
    }
    assert drains(cluster) == {"n[16380-16383]": "spare"}


def test_ranks_without_cores_take_the_topology(instance):
    write("site.toml", entry("a", cores="0") + entry("n[0-99]"))
    xml = write("node.xml", machine([card(1, NVIDIA)]))
    cluster = instance("--simulate", "--config", "site.toml", "--hwloc-xml", xml)
    assert states(cluster) == {"free": ("a,n[0-99]", 401, 100)}


def test_fake_resources_imply_simulate(instance):
    write("site.toml", FAKE + 'cores-per-node = 3\ngpus-per-node = 2\nhost-prefix = "r1n"')
    assert states(instance("--config", "site.toml")) == {"free": ("r1n[0-1]", 6, 4)}
    refused = fluxres("start", "--size", 2, "--config", "site.toml", "true", check=False)
    assert "leave out --size" in error_line(refused)


def test_the_defaults():
    given = site_of(FAKE).merged.given
    assert (str(given.hosts), str(given)) == ("fake[0-1]", "rank[0-1]/core[0-63]")


def test_a_topology_and_an_amender_beside_the_config():
    write("conf/node.xml", machine())
    write("conf/amend.py", AMENDER)
    write("conf/site.toml", FAKE + 'hwloc-xml-path = "node.xml"\namend-r = "amend.py"')
    given = load_site("conf").merged.given
    assert (given.ncores, given.memory_bytes, given.scheduling) == (8, 2**32, {"has_xml": True})


def test_an_amender_in_a_module(tmp_path):
    write("tags.py", AMENDER)
    write("site.toml", FAKE + 'amend-r = "tags:amend"')
    result = fluxres("config", "check", "--json", "site.toml", env={"PYTHONPATH": str(tmp_path)})
    assert json.loads(result.stdout)["R"]["scheduling"] == {"has_xml": False}


@pytest.mark.parametrize(
    "body", ["pass", "raise SystemExit(3)", "return R | {'scheduling': {'a': {1}}}", "return {}"]
)
def test_an_amender_that_gives_no_r(body):
    write("amend.py", f"def amend(R, hwloc_xml):\n    {body}\n")
    with pytest.raises(InputError, match=r"^site.toml: fake-resources.amend-r: .* returns R"):
        site_of(FAKE + 'amend-r = "amend.py"')
