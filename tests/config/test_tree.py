"""Each tbon.topo gives the parents that it gives in Flux."""

import json
import subprocess

import pytest

from fluxres.config.bootstrap import Bootstrap
from fluxres.config.table import load_config
from fluxres.config.tree import tree_of
from fluxres.model.errors import InputError
from tests.instance import fluxres
from tests.shared import needs_flux

PARENTS = {  # Of ranks 1 to 7.
    "kary:0": [0, 0, 0, 0, 0, 0, 0],
    "kary:3": [0, 0, 0, 1, 1, 1, 2],
    "binomial": [0, 0, 2, 0, 4, 4, 6],
    "mincrit": [0, 0, 0, 0, 0, 0, 0],
    "mincrit:2": [0, 0, 1, 2, 1, 2, 1],
    "mincrit:5": [0, 0, 0, 0, 0, 1, 2],
    "custom": [0, 0, 0, 0, 0, 0, 0],
}


def tree(topo):
    return tree_of(load_config(None, [f"tbon.topo={topo}"]))


@pytest.mark.parametrize(("topo", "parents"), PARENTS.items())
def test_parents_with_and_without_bootstrap(topo, parents):
    assert [tree(topo).parent_of(rank, 8) for rank in range(1, 8)] == parents
    table = 'bootstrap={hosts=[{host="n[0-7]"}],default_bind="ipc://%h",default_connect="ipc://%h"}'
    bootstrap = Bootstrap(load_config(None, [table, f"tbon.topo={topo}"]))
    assert [bootstrap.ancestors(rank)[0] for rank in range(1, 8)] == parents


@pytest.mark.parametrize("topo", PARENTS)
def test_routers_and_descendants_follow_from_the_parents(topo):
    shape = tree(topo)
    for size in range(1, 20):
        parents = {rank: shape.parent_of(rank, size) for rank in range(1, size)}
        assert set(shape.routers(size)) == set(parents.values())
        for rank in range(size):
            below = shape.descendants(rank, size)
            assert below == [child for child, up in parents.items() if up in (rank, *below)]


@pytest.mark.parametrize(
    ("size", "routers"), [(1025, "0"), (1026, "0-2"), (2051, "0-2"), (2052, "0-3"), (10800, "0-11")]
)
def test_mincrit_adds_a_router_for_each_1024_leaves(size, routers):
    assert str(tree("mincrit").routers(size)) == routers


@pytest.mark.parametrize("topo", ["kary", "kary:-1", "binomial:2", "mincrit:x"])
def test_a_bad_topo_is_told_the_choices(topo):
    with pytest.raises(InputError, match=r"tbon\.topo: .*binomial.*mincrit"):
        tree(topo)


def test_an_instance_attaches_as_a_binomial_tree():
    command = "fluxres getattr tbon.topo; fluxres ping --count 1 3"
    out = fluxres("start", "-s4", "--conf", "tbon.topo= Binomial", "sh", "-c", command).stdout
    assert out.startswith("binomial\n") and "0!2!3" in out


@needs_flux
@pytest.mark.parametrize("topo", ["binomial", "mincrit:2", "kary:0"])
def test_flux_gives_the_same_parents(topo):
    ask = "import flux; print(flux.Flux().rpc('overlay.topology', {'rank': 0}).get_str())"
    flags = ["-s8", f"-Stbon.topo={topo}", "-Sbroker.rc1_path=", "-Sbroker.rc3_path="]
    out = subprocess.check_output(["flux", "start", *flags, "flux", "python", "-c", ask])
    parents, pending = {}, [json.loads(out)]
    for broker in pending:
        pending += broker["children"]
        parents |= {child["rank"]: broker["rank"] for child in broker["children"]}
    assert parents == {rank: tree(topo).parent_of(rank, 8) for rank in range(1, 8)}
