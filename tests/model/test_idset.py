import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model.errors import InputError
from fluxres.model.idset import EMPTY, MAX_ID, IdSet

# Runs and single ids, also across the bitmap's 65,536-id blocks and at the top of the range.
ids = st.integers(0, 40) | st.integers(65530, 65542) | st.integers(MAX_ID - 3, MAX_ID)
id_sets = st.sets(ids, max_size=40) | st.integers(0, 20).map(lambda stop: set(range(stop)))


@pytest.mark.parametrize("text", ["1,2,3,5,6,42", "1-3,5-6,42", "[1-3,5-6,42]"])
def test_rfc_22_examples(text):
    assert list(IdSet.parse(text)) == [1, 2, 3, 5, 6, 42]
    assert str(IdSet.parse(text)) == "1-3,5-6,42"


@pytest.mark.parametrize("text", ["", "[]"])
def test_empty(text):
    assert IdSet.parse(text) == EMPTY == IdSet.below(0)
    assert not EMPTY


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("5-1", "item 1, '5-1', runs backwards: write 1-5"),
        ("1,,2", "item 2, '', is neither an id"),
        ("0-4000000000", f"item 1, '0-4000000000', is past the largest id, {MAX_ID}"),
        (f"0,{MAX_ID + 1}", "item 2, .* is past the largest id"),
        pytest.param("9" * 100_000, "is past the largest id", id="100000 digits"),
        ("1,02", "item 2, '02', has a leading zero"),
        ("-1", "item 1"),
        ("1-", "item 1"),
        ("1,", "item 2"),
        ("[1-3", "item 1"),
        ("1-2-3", "item 1"),
        ("1e3", "item 1"),
        ("\N{ARABIC-INDIC DIGIT THREE}", "item 1"),
    ],
)
def test_a_fault_is_named_with_its_place(text, fault, strict):
    with pytest.raises(InputError, match=fault) as caught:
        IdSet.parse(text, strict=strict)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("text", "meant"),
    [("5,4", "4-5"), ("4,4", "4"), ("0-3,2-5", "0-5"), ("1, 2 4\n", "1-2,4"), (" [ 1 ] ", "1")],
)
def test_what_people_type_is_refused_in_documents(text, meant):
    assert str(IdSet.parse(text, strict=False)) == meant
    with pytest.raises(InputError):
        IdSet.parse(text)


@given(id_sets)
def test_text_round_trip(members):
    original = IdSet(members)
    copy = IdSet.parse(str(original))
    assert list(copy) == sorted(members)
    assert (copy, hash(copy)) == (original, hash(original))


@given(id_sets)
def test_ranges_are_as_long_as_they_can_be(members):
    firsts = sorted(n for n in members if n - 1 not in members)
    lasts = sorted(n for n in members if n + 1 not in members)
    assert list(IdSet(members).ranges()) == list(zip(firsts, lasts, strict=True))
    assert IdSet.from_ranges(zip(firsts, lasts, strict=True)) == IdSet(members)


@given(id_sets, id_sets)
def test_algebra_agrees_with_python_sets(a, b):
    left, right = IdSet(a), IdSet(b)
    for operation in (operator.or_, operator.and_, operator.sub, operator.xor):
        assert list(operation(left, right)) == sorted(operation(a, b))
    assert (left <= right, left == right) == (a <= b, a == b)
    assert left.isdisjoint(right) == a.isdisjoint(b)
    assert set(IdSet.union_of([left, right])) == a | b
    assert (set(left), set(right)) == (a, b)


@given(id_sets, ids | st.integers())
def test_membership(members, candidate):
    assert (candidate in IdSet(members)) == (candidate in members)


@given(id_sets, st.integers(0, 45))
def test_head(members, count):
    assert list(IdSet(members).head(count)) == sorted(members)[:count]


@given(id_sets, id_sets)
def test_positions_and_their_inverse(members, subset):
    positions = IdSet(members).positions(IdSet(subset))
    assert list(positions) == [i for i, n in enumerate(sorted(members)) if n in subset]
    assert set(IdSet(members).at(positions)) == members & subset


def test_the_largest_set():
    holed = IdSet.parse(f"0-{MAX_ID}") - IdSet([7])
    assert (len(holed), holed.first, holed.last) == (MAX_ID, 0, MAX_ID)
    assert str(holed) == f"0-6,8-{MAX_ID}"
