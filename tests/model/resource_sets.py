"""Resource sets for tests, built from a plain table with one row for each rank."""

from typing import NamedTuple

from hypothesis import strategies as st

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape, rankmap
from fluxres.model.nodes import Nodes
from fluxres.model.shape import Domain


class Row(NamedTuple):
    host: str
    shape: Shape
    memory: int | None = None
    properties: frozenset[str] = frozenset()


PLAIN = Shape(IdSet.parse("0-3"))
WITH_GPUS = Shape(IdSet.parse("0-3"), IdSet.parse("0-1"))
HALVES = (Domain(IdSet.parse("0-1"), IdSet([0])), Domain(IdSet.parse("2-3"), IdSet([1])))
LAID_OUT = WITH_GPUS._replace(pus=8, sockets=HALVES, numa_nodes=(Domain(IdSet.parse("0-3")),))

rows = st.builds(
    Row,
    st.sampled_from(["n1", "n2", "n3", "n03", "login"]),
    st.sampled_from([PLAIN, WITH_GPUS, LAID_OUT, Shape(IdSet([5]))]),
    st.sampled_from([None, 0, 2**30, 2**40]),
    st.frozensets(st.sampled_from(["fast", "mi50@gpu", "+batch"])),
)
tables = st.dictionaries(st.integers(0, 12), rows, max_size=8)


def resource_set(table):
    ranked = [(IdSet([rank]), table[rank]) for rank in sorted(table)]
    return ResourceSet(
        Nodes(IdSet(table), Hostlist(row.host for _, row in ranked)),
        rankmap.group((row.shape, rank) for rank, row in ranked),
        rankmap.group((row.memory, rank) for rank, row in ranked if row.memory is not None),
        rankmap.group((name, rank) for rank, row in ranked for name in row.properties),
    )
