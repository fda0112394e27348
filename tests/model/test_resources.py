import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import IdSet, Shape
from tests.model.resource_sets import LAID_OUT, PLAIN, WITH_GPUS, Row, resource_set, tables


@given(tables)
def test_totals_and_lookups_agree_with_a_table(table):
    resources = resource_set(table)
    assert resources.nnodes == len(table)
    assert resources.ncores == sum(len(row.shape.cores) for row in table.values())
    assert resources.ngpus == sum(len(row.shape.gpus) for row in table.values())
    assert resources.memory_bytes == sum(row.memory or 0 for row in table.values())
    for rank, row in table.items():
        assert (resources.shape_of(rank), resources.memory_of(rank)) == (row.shape, row.memory)


def test_an_absent_rank_has_no_shape():
    with pytest.raises(KeyError):
        resource_set({0: Row("a", PLAIN)}).shape_of(1)


@given(tables, st.sets(st.integers(0, 12)))
def test_select(table, ranks):
    kept = {rank: row for rank, row in table.items() if rank in ranks}
    assert resource_set(table).select(IdSet(ranks)) == resource_set(kept)


def test_a_part_keeps_the_times_and_loses_the_slot_count():
    whole = resource_set({0: Row("a", PLAIN), 1: Row("b", PLAIN)})
    part = whole._replace(starttime=1.0, expiration=2.0, nslots=4).select(IdSet([0]))
    assert (part.starttime, part.expiration, part.nslots) == (1.0, 2.0, 0)


@given(tables, tables)
def test_updated_adds_and_replaces_whole_ranks(old, new):
    assert resource_set(old).updated(resource_set(new)) == resource_set(old | new)


@given(tables)
def test_ranks_by_properties(table):
    groups = resource_set(table).ranks_by_properties()
    assert sorted((rank, names) for names, ranks in groups.items() for rank in ranks) == [
        (rank, tuple(sorted(table[rank].properties))) for rank in sorted(table)
    ]


def test_the_short_form_ignores_the_layout():
    shapes = [WITH_GPUS, LAID_OUT, Shape(IdSet([5]))]
    resources = resource_set({rank: Row("a", shape) for rank, shape in enumerate(shapes)})
    assert str(resources) == "rank[0-1]/core[0-3],gpu[0-1] rank2/core5"
