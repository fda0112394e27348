from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape, rankmap
from fluxres.model.sources import KINDS, Source, known_ranks, merge, with_probes
from tests.model.resource_sets import PLAIN, WITH_GPUS, Row, resource_set, rows

GPUS_ONLY = Shape(gpus=IdSet([7]))
G = 2**30

partial_rows = rows | rows.map(lambda row: row._replace(shape=GPUS_ONLY))
three_sources = st.tuples(
    *(
        st.dictionaries(st.integers(0, 9), partial_rows, max_size=5).map(
            lambda table, kind=kind: Source(kind, "file", resource_set(table))
        )
        for kind in KINDS
    )
)


def source(kind, *rows):
    return Source(kind, f"{kind}.file", resource_set(dict(enumerate(rows))))


def probed(nodes, answers):
    shapes = rankmap.group((row.shape, IdSet([rank])) for rank, row in answers)
    memory = rankmap.group((row.memory, IdSet([rank])) for rank, row in answers if row.memory)
    return ResourceSet(nodes.select(IdSet(rank for rank, _ in answers)), shapes, memory)


@given(three_sources, st.lists(rows, min_size=4, max_size=4), st.randoms())
def test_the_order_of_sources_and_probes_never_changes_the_set(sources, hardware, random):
    merged = merge(sources, Hostlist(), size=4, filler="here")
    assert merge(random.sample(sources, 3), Hostlist(), size=4, filler="here") == merged
    base, answers = merged.given, random.sample(list(enumerate(hardware)), 4)
    growing = base.select(known_ranks(base))
    for count, (rank, _) in enumerate(answers, 1):
        found = with_probes(base, probed(base.nodes, answers[:count]))
        growing = growing.updated(found.select(IdSet([rank])))
    assert growing == with_probes(base, probed(base.nodes, list(enumerate(hardware))))


@given(three_sources)
def test_each_field_of_a_target_is_the_first_that_is_given(sources):
    result = merge(sources, Hostlist()).given
    config, r, jgf = (Counter(one.resources.hosts) for one in sources)
    assert Counter(result.hosts) == config | r | jgf
    for rank, identity in result.nodes.identities():
        said = [
            one.resources.select(IdSet([own]))
            for one in sources
            for own, other in one.resources.nodes.identities()
            if other == identity
        ]
        shapes, shape = [s for part in said for s in part.shapes], result.shape_of(rank)
        assert shape.cores == next((s.cores for s in shapes if s.cores), IdSet())
        assert shape.gpus == next((s.gpus for s in shapes if s.gpus), IdSet())
        assert result.memory_of(rank) == next((m for part in said for m in part.memory), None)
        names = {name for part in said for name in part.properties}
        assert set(result.select(IdSet([rank])).properties) == names


def test_ranks_come_from_the_given_hosts_then_r_then_jgf_then_config():
    sources = [
        source(kind, *(Row(host, PLAIN) for host in hosts))
        for kind, hosts in zip(KINDS, ["edcba", "ba", "acb"], strict=True)
    ]
    assert "".join(merge(sources, Hostlist()).given.hosts) == "baced"
    assert (
        "".join(merge(sources, Hostlist(["d", "x"]), size=8, filler="f").given.hosts) == "dxbaceff"
    )


def test_a_disagreement_names_the_rank_the_field_and_both_sources():
    config = source("config", Row("b", Shape(IdSet([0])), G))
    r = source("R", Row("a", PLAIN), Row("b", WITH_GPUS, 2 * G))
    assert merge([config, r], Hostlist()).warnings == (
        "rank 1: config (config.file) gives cores 0, and R (R.file) gives 0-3: using 0",
        "rank 1: config (config.file) gives memory 1G, and R (R.file) gives 2G: using 1G",
    )


def test_many_disagreements_are_counted():
    config = source("config", *(Row(f"n{i}", Shape(IdSet([i]))) for i in range(25)))
    r = source("R", *(Row(f"n{i}", PLAIN) for i in range(25)))
    warnings = merge([config, r], Hostlist()).warnings
    assert len(warnings) == 11 and warnings[-1].startswith("15 more disagreements on cores")


def test_hwloc_speaks_only_for_ranks_without_cores():
    config = source("config", Row("a", PLAIN), Row("b", GPUS_ONLY), Row("c", GPUS_ONLY))
    base, found = merge([config], Hostlist()).given, Row("", WITH_GPUS, G)
    result = with_probes(base, probed(base.nodes, [(0, found), (1, found)]))
    assert str(result) == "rank0/core[0-3] rank1/core[0-3],gpu7"
    assert result.memory == {G: IdSet([1])}
