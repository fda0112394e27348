import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import InputError
from fluxres.model.taskmap import parse_task_map, process_mapping, task_map, tasks_by_node, tasks_on


@pytest.mark.parametrize(
    ("counts", "stride", "blocks", "mapping"),
    [  # From RFCs 34 and 13.
        ([1], 0, [(0, 1, 1, 1)], "(vector,(0,1,1))"),
        ([2, 2], 1, [(0, 2, 1, 2)], "(vector,(0,2,1),(0,2,1))"),
        ([4] * 4, 2, [(0, 4, 2, 2)], "(vector,(0,4,2),(0,4,2))"),
        ([2, 2, 4, 4], 0, [(0, 2, 2, 1), (2, 2, 4, 1)], "(vector,(0,2,2),(2,2,4))"),
        ([2, 2, 4, 4], 1, [(0, 4, 1, 2), (2, 2, 1, 2)], "(vector,(0,4,1),(0,4,1),(2,2,1),(2,2,1))"),
        ([256] * 4096, 0, [(0, 4096, 256, 1)], "(vector,(0,4096,256))"),
    ],
)
def test_the_examples_of_the_rfcs(counts, stride, blocks, mapping):
    assert task_map(counts, stride) == blocks
    assert process_mapping(task_map(counts, stride)) == mapping


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9), st.integers(0, 4))
def test_every_task_is_on_one_node(counts, stride):
    tasks = [tasks_on(task_map(counts, stride), node) for node in range(len(counts))]
    assert list(map(len, tasks)) == counts and tasks[0][0] == 0
    assert sorted(task for own in tasks for task in own) == list(range(sum(counts)))


@pytest.mark.parametrize(
    "text",
    ["[[0,2,1,2]]", '{"version":1,"map":[[0,2,1,2]]}', "(vector,(0,2,1),(0,2,1))", "0,2; 1,3"],
)
def test_a_map_is_read_in_each_form(text):
    assert parse_task_map(text) == [(0, 2, 1, 2)]
    assert tasks_by_node(parse_task_map(text), 2) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    "text", ["", "[]", "[[0,1,0,1]]", "[[0,9999,9999,1]]", "{}", "(vector)", "0;0", "0;2", "x;"]
)
def test_a_bad_map_is_refused(text):
    with pytest.raises(InputError, match="is no task map"):
        parse_task_map(text)
