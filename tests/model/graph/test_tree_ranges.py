"""The tree is drawn from ranges, and reads as if each name had been sorted."""

import pytest

from fluxres.model.graph import draw_tree
from fluxres.model.graph.values import natural_order
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.rformat import decode_r


@pytest.mark.parametrize(
    "text", ["", "r10n[1-3],r2n[8-11],login", "n[9-12],n[08-09]", "n[1-5],n3a", "n[2-4],n[1-3]"]
)
def test_sorting_ranges_is_sorting_names(text):
    hosts = Hostlist.parse(text)
    assert list(hosts.sorted_by(natural_order)) == sorted(hosts, key=natural_order)


def test_without_a_graph_no_host_is_visited(monkeypatch):
    lite = [{"rank": "0-999999", "children": {"core": "0-3"}}]
    execution = {"R_lite": lite, "nodelist": ["b[0-499999],a[0-499999]"]}
    resources = decode_r({"version": 1, "execution": execution})
    monkeypatch.setattr(
        Hostlist, "__iter__", lambda hosts: pytest.fail("a loop over hosts") if hosts else iter(())
    )
    assert list(draw_tree(resources, None, {"down": IdSet([7]), "free": resources.ranks})) == [
        "cluster0",
        "├─ b7: 1 down node of 4 cores",
        "└─ a[0-499999],b[0-6,8-499999]: 999999 free nodes of 4 cores",
    ]
