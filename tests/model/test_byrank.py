from hypothesis import given

from fluxres.model import IdSet
from fluxres.model.byrank import encode_by_rank
from tests.model.resource_sets import LAID_OUT, PLAIN, Row, resource_set, tables


def test_unknown_counts_are_left_out():
    table = {0: Row("a", LAID_OUT, 1024), 1: Row("b", PLAIN), 2: Row("c", PLAIN)}
    assert encode_by_rank(resource_set(table)) == {
        "0": {
            "Core": 4,
            "PU": 8,
            "GPU": 2,
            "NUMANode": 1,
            "Package": 2,
            "memory": 1024,
            "coreids": "0-3",
        },
        "1-2": {"Core": 4, "GPU": 0, "coreids": "0-3"},
    }


def test_shapes_with_equal_counts_share_an_entry():
    mirrored = LAID_OUT._replace(sockets=LAID_OUT.sockets[::-1])
    table = {0: Row("a", LAID_OUT), 1: Row("b", mirrored)}
    assert list(encode_by_rank(resource_set(table))) == ["0-1"]


@given(tables)
def test_each_rank_stands_once_under_its_own_counts(table):
    found = [
        (rank, entry["coreids"], entry["GPU"], entry.get("memory"))
        for ranks, entry in encode_by_rank(resource_set(table)).items()
        for rank in IdSet.parse(ranks)
    ]
    assert sorted(found) == [
        (rank, str(row.shape.cores), len(row.shape.gpus), row.memory)
        for rank, row in sorted(table.items())
    ]
