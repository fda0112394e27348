"""Ids get the rows that a dict would give them, whether they come as whole pages or one by one."""

from hypothesis import example, given
from hypothesis import strategies as st

from fluxres.model.graph.rowindex import RowIndex

stems = st.sampled_from(["", "0", "1", "10", "core", " ", "1 ", "0 1", "\u0663"])
counted = st.builds(
    lambda stem, first, count: [f"{stem}{n}" for n in range(first, first + count)],
    stems,
    st.sampled_from([0, 0, 3, 10, 20]),
    st.integers(0, 25),
)
odd = st.lists(st.integers(0, 30) | st.text("01 x", max_size=3), max_size=3)
batches = st.lists(counted | odd | st.just(range(20)), max_size=4).map(
    lambda runs: [id_ for run in runs for id_ in run]
)


@given(st.lists(batches, max_size=4))
@example([["0", "1 2", *"3456789"], [*"0123456789"]])
@example([["a 0", "a 1 a", "2", *(f"a {n}" for n in range(3, 10))], ["a 1"]])
def test_rows_count_up_as_ids_are_first_seen(batches):
    index, rows = RowIndex(), {}
    for ids in batches:
        assert index.rows(ids) == [rows.setdefault(str(id_), len(rows)) for id_ in ids]
    assert [index.id_of(row) for row in range(index.count)] == list(rows)
