import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

names = st.sampled_from(["n1", "n2", "n3", "n03", "n10", "login"])
tables = st.dictionaries(st.integers(0, 20), names)
rank_sets = st.sets(st.integers(0, 20))


def numbered(text):
    return Nodes.numbered(Hostlist.parse(text))


def of(table):
    return Nodes(IdSet(table), Hostlist(table[rank] for rank in sorted(table)))


@pytest.mark.parametrize(
    ("hosts", "targets", "ranks"),
    [
        ("n[0-7]", "1-2,5", "1-2,5"),
        ("n[0-7]", "5,4", "4-5"),
        ("n[0-7]", "4,4", "4"),
        ("n[0-7]", "n[2-3]", "2-3"),
        ("n[0-7]", "n1, n2", "1-2"),
        ("n[0-7]", "n1\n", "1"),
        ("n[0-7]", "n3.example.org", "3"),
        ("n[0-7]", "N3", "3"),
        ("n[0-7].example.org", "n3", "3"),
        ("n3,N3", "N3", "1"),
        ("7a,10-node,1e3,007", "7a", "0"),
        ("7a,10-node,1e3,007", "10-node", "1"),
        ("7a,10-node,1e3,007", "1e3", "2"),
        ("7a,10-node,1e3,007", "007", "3"),
        ("1,0", "0", "0"),
        ("a,b,a", "a", "0,2"),
    ],
)
def test_resolve(hosts, targets, ranks):
    assert str(numbered(hosts).resolve(targets)) == ranks


@pytest.mark.parametrize(
    ("hosts", "targets", "fault"),
    [
        ("n[0-7]", "6-9", "no ranks 8-9: there are ranks 0-7"),
        ("n[0-7]", "n[1-10]", r"no host n\[8-10\]: the hosts are n\[0-7\]"),
        ("n[0-7]", "5-1", "runs backwards"),
        ("n[0-7]", "1,,2", "item 2"),
        ("n[0-7]", "0-4000000000", "past the largest id"),
        ("n[0-7]", "n[1-1000000000]", "the limit is"),
        ("n[0-7]", "x[1-1000000]", r"no host x\[1-1000000\]"),
        ("n[0-7]", "n[1-3", "never closed"),
        ("n3.east,n3.west", "n3", "'n3' could be any of n3.east, n3.west"),
        ("n3.east", "n3.west", "no host n3.west"),
    ],
)
def test_resolve_names_the_fault(hosts, targets, fault):
    with pytest.raises(InputError, match=fault):
        numbered(hosts).resolve(targets)


@pytest.mark.parametrize("targets", ["6-9", "n[6-9]"])
def test_resolve_can_ignore_the_unknown(targets):
    assert str(numbered("n[0-7]").resolve(targets, ignore_unknown=True)) == "6-7"


def test_ranks_with_one_name_are_separate_targets():
    assert dict(numbered("a,b,a").identities()) == {0: ("a", 0), 1: ("b", 0), 2: ("a", 1)}


def test_each_rank_needs_a_name():
    with pytest.raises(InputError, match="3 ranks have 2 host names"):
        Nodes(IdSet.below(3), Hostlist.parse("a,b"))


@given(tables, rank_sets, st.lists(names))
def test_lookups_agree_with_a_dict(table, ranks, hosts):
    nodes = of(table)
    assert {rank: nodes.host_of(rank) for rank in nodes.ranks} == table
    assert nodes.select(IdSet(ranks)) == of({r: h for r, h in table.items() if r in ranks})
    assert set(nodes.ranks_of(Hostlist(hosts))) == {r for r, h in table.items() if h in hosts}


@given(tables, st.lists(rank_sets, max_size=4))
def test_union_of_overlapping_parts(table, rank_sets):
    parts = [{r: h for r, h in table.items() if r in ranks} for ranks in rank_sets]
    assert Nodes.union_of(map(of, parts)) == of({r: h for part in parts for r, h in part.items()})


def test_union_refuses_two_names_for_a_rank():
    with pytest.raises(InputError, match="rank 1 is b in one set and c in another"):
        Nodes.union_of([numbered("a,b"), numbered("a,c")])


def test_a_loose_or_wrong_name_does_not_list_every_host():
    nodes = numbered("n[0-999999]")
    tracemalloc.start()
    assert str(nodes.resolve("N7,n999999.example.org,m3", ignore_unknown=True)) == "7,999999"
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 100_000
