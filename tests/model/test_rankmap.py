from hypothesis import example, given
from hypothesis import strategies as st

from fluxres.model import rankmap
from fluxres.model.idset import IdSet

tables = st.dictionaries(st.integers(0, 15), st.integers(0, 3))


def grouped(table):
    return rankmap.group((value, IdSet([rank])) for rank, value in table.items())


def flat(pairs):
    return sorted((rank, value) for value, ranks in pairs for rank in ranks)


@given(tables)
def test_group_joins_equal_values_in_order_of_first_rank(table):
    groups = grouped(table)
    assert flat(groups.items()) == sorted(table.items())
    assert list(groups) == list(dict.fromkeys(table[rank] for rank in sorted(table)))


def test_group_drops_values_that_no_rank_has():
    assert rankmap.group([("a", IdSet()), ("b", IdSet([1]))]) == {"b": IdSet([1])}


@given(tables, st.integers(0, 15))
def test_lookup(table, rank):
    assert rankmap.lookup(grouped(table), rank) == table.get(rank)


@given(tables, st.sets(st.integers(0, 15)))
def test_restrict(table, ranks):
    kept = {rank: value for rank, value in table.items() if rank in ranks}
    assert dict(rankmap.restrict(grouped(table), IdSet(ranks))) == grouped(kept)


@given(tables, tables)
@example({rank: rank % 2 for rank in range(9)}, {rank: rank // 5 for rank in range(1, 10)})
@example({rank: rank for rank in range(4)}, {rank: rank for rank in range(1, 5)})
def test_cross_gives_each_pair_of_values_once(left, right):
    parts = [((a, b), ranks) for a, b, ranks in rankmap.cross(grouped(left), grouped(right))]
    pairs = {rank: (left.get(rank), right.get(rank)) for rank in left | right}
    assert flat(parts) == sorted(pairs.items())
    assert len(parts) == len(set(pairs.values()))
