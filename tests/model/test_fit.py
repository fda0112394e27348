import pytest

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape
from fluxres.model.constraint import parse_query
from fluxres.model.fit import shortfall, slots_in
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes

G = 2**30
RESOURCES = ResourceSet(
    Nodes.numbered(Hostlist.parse("n[0-1]")),
    {Shape(IdSet.below(4), IdSet([0])): IdSet.below(2)},
    {32 * G: IdSet.below(2)},
)


def test_the_scarcest_resource_decides():
    demand = Demand(cores=2, gpus=1, memory_bytes=10)
    have = [(5, 9, 99), (99, 3, 99), (99, 9, 45), (99, 9, None)]
    assert [slots_in(demand, *one) for one in have] == [2, 3, 4, 0]


@pytest.mark.parametrize(
    ("demand", "lacking"),
    [
        (Demand(8, memory_bytes=8 * G), ""),
        (Demand(3, nodes=3), "it needs 3 nodes, and there are 2 nodes"),
        (Demand(9), "it needs 9 cores, and there are 8 cores"),
        (Demand(gpus=2), "it needs 2 GPUs on one node, and no node has more than 1"),
        (
            Demand(memory_bytes=33 * G),
            "it needs 33G of memory on one node, and no node has more than 32G",
        ),
        (
            Demand(5, memory_bytes=15 * G),
            "it needs 5 x (1 core, 15G of memory), and the nodes hold 4",
        ),
        (Demand(constraint=parse_query("a")), 'no node satisfies {"properties": ["a"]}'),
        (
            Demand(5, constraint=parse_query("rank:0")),
            "it needs 5 cores, and there are 4 matching cores",
        ),
    ],
)
def test_what_is_lacking(demand, lacking):
    assert shortfall(demand, RESOURCES) == lacking


def test_unknown_memory_comes_with_its_mend():
    text = shortfall(Demand(2, memory_bytes=G, nodes=2), RESOURCES._replace(memory={G: IdSet([0])}))
    assert "it needs 2 nodes with room for 1 x (1 core, 1G of memory), and there is 1 such" in text
    assert 'The memory of n1 is unknown: set memory = "32G"' in text
