import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import Hostlist, IdSet, InputError
from fluxres.model.nodes import Nodes
from fluxres.model.rankmap import partition
from fluxres.model.setops import align, difference, intersection, renumber, union
from tests.model.resource_sets import PLAIN, Row, resource_set, tables

sets = tables.map(lambda t: resource_set({r: row._replace(host=f"n{r}") for r, row in t.items()}))
idsets = st.sets(st.integers(0, 12)).map(IdSet)


def atoms(resources):
    return {
        (rank, kind, id_)
        for shape, ranks in resources.shapes.items()
        for kind, ids in (("core", shape.cores), ("gpu", shape.gpus))
        for rank in ranks
        for id_ in ids
    }


def by_identity(resources):
    return {
        identity: (
            resources.shape_of(rank),
            resources.memory_of(rank),
            {name for name, ranks in resources.properties.items() if rank in ranks},
        )
        for rank, identity in resources.nodes.identities()
    }


def nodes(ranks, hosts):
    return Nodes(IdSet.parse(ranks), Hostlist.parse(hosts))


@given(sets, sets)
def test_operations_act_on_each_core_and_gpu(one, other):
    assert atoms(union([one, other])) == atoms(one) | atoms(other)
    assert atoms(intersection(one, other)) == atoms(one) & atoms(other)
    assert atoms(left := difference(one, other)) == atoms(one) - atoms(other)
    assert set(left.ranks) == {rank for rank, _, _ in atoms(left)}


@given(st.lists(sets, max_size=3), st.randoms())
def test_a_union_takes_the_larger_memory_in_any_order(parts, random):
    whole = union(parts)
    assert union(random.sample(parts, len(parts))) == whole
    for rank in whole.ranks:
        sizes = {part.memory_of(rank) for part in parts} - {None}
        assert whole.memory_of(rank) == max(sizes, default=None)


@given(sets, idsets)
def test_the_parts_of_a_set_add_up_to_it(whole, ranks):
    groups = [ranks, whole.ranks - ranks]
    assert whole.split(groups) == [whole.select(group) for group in groups]
    assert union(whole.split(groups)) == whole


@given(st.lists(idsets, max_size=5))
def test_a_partition_groups_ranks_by_the_sets_that_have_them(holders):
    groups = partition(enumerate(holders))
    assert len({tuple(places) for places, _ in groups}) == len(groups)
    assert {rank: places for places, ranks in groups for rank in ranks} == {
        rank: [place for place, held in enumerate(holders) if rank in held]
        for rank in IdSet.union_of(holders)
    }


def test_a_union_lasts_while_all_parts_do():
    one = resource_set({0: Row("n0", PLAIN)})
    times = [(10, 50), (20, 90), (0, 0)]
    whole = union(one._replace(starttime=start, expiration=end) for start, end in times)
    assert (whole.starttime, whole.expiration) == (20, 50)


@pytest.mark.parametrize("operation", [lambda *two: union(two), intersection, difference])
def test_a_rank_must_be_one_host(operation):
    with pytest.raises(InputError, match="rank 0 is a in one set and b in another"):
        operation(*(resource_set({0: Row(host, PLAIN)}) for host in "ab"))


@given(tables, st.randoms())
def test_new_ranks_leave_each_target_as_it_was(table, random):
    resources = resource_set(table)
    order = Hostlist(random.sample(list(resources.hosts), resources.nnodes))
    assert by_identity(renumber(resources, Nodes.numbered(order))) == by_identity(resources)


@given(tables, tables)
def test_an_aligned_set_loses_nothing_and_can_be_united(table, other):
    resources, base = resource_set(table), resource_set(other)
    aligned = align(resources, base.nodes)
    assert sorted(aligned.hosts) == sorted(resources.hosts)
    assert (aligned.ncores, aligned.memory_bytes) == (resources.ncores, resources.memory_bytes)
    assert union([base, aligned]).nodes.select(base.ranks) == base.nodes


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (("0-1", "b,a"), ("0-1", "a,b")),
        (("0,7", "b,c"), ("1,7", "b,c")),
        (("0-1", "c,a"), ("0,2", "a,c")),
        (("2-3", "a,a"), ("2-3", "a,a")),
    ],
)
def test_the_ranks_of_an_aligned_set(own, expected):
    table = {rank: Row(host, PLAIN) for rank, (host, _) in nodes(*own).identities()}
    assert align(resource_set(table), nodes("0-1", "a,b")).nodes == nodes(*expected)
