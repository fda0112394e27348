import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS, MAX_NAME_CHARS, MAX_PARTS
from fluxres.model.idset import IdSet
from tests.shared import needs_flux


@st.composite
def consecutive_names(draw):
    prefix = draw(st.sampled_from(["", "n", "n1", "n0", "r1-n"]))
    suffix = draw(st.sampled_from(["", "", "", "x", "-eth2"]))
    first, width = draw(st.integers(0, 12) | st.integers(97, 101)), draw(st.integers(1, 3))
    return [f"{prefix}{n:0{width}}{suffix}" for n in range(first, first + draw(st.integers(1, 4)))]


name_lists = st.lists(consecutive_names() | st.just(["login"]), max_size=8).map(
    lambda groups: [name for group in groups for name in group]
)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", ""),
        ("foox,fooy,fooz", "foox fooy fooz"),
        ("[1-3,5-6]", "1 2 3 5 6"),
        ("foo[1-5]", "foo1 foo2 foo3 foo4 foo5"),
        ("foo[0-4]-eth2", "foo0-eth2 foo1-eth2 foo2-eth2 foo3-eth2 foo4-eth2"),
        ("foo1,foo1,foo1", "foo1 foo1 foo1"),
        ("[00-02]", "00 01 02"),
        ("[00-2]", "00 01 02"),
        ("foo[1,1,2,1]", "foo1 foo1 foo2 foo1"),
        ("[005,4,11-13]", "005 004 011 012 013"),
    ],
)
def test_rfc_29_vectors(text, names):
    assert list(Hostlist.parse(text)) == names.split()


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("n1 n2 n3 n7", "n[1-3,7]"),
        ("n9 n10", "n[9-10]"),
        ("n09 n10", "n[09-10]"),
        ("pi3 pi0 pi1 pi2 pi4", "pi[3,0-2,4]"),
        ("w01 w3 w003", "w01,w3,w003"),
    ],
)
def test_folding(names, text):
    assert str(Hostlist(names.split())) == text
    assert list(Hostlist.parse(text)) == names.split()


def test_a_name_matches_however_it_was_bracketed():
    hosts = Hostlist.parse("w12[3-4]")
    assert list(hosts.select(hosts.find(Hostlist.parse("w124")))) == ["w124"]
    assert hosts == Hostlist.parse("w[123-124]")
    assert list(Hostlist.parse("07[1-2]x")) == ["071x", "072x"]


@pytest.mark.parametrize("first", [4294967295, 9999999999, 10**30])
def test_long_numbers_are_exact(first):
    names = [f"n{first}", f"n{first + 1}"]
    assert list(Hostlist.parse(f"n[{first}-{first + 1}]")) == names
    assert list(Hostlist.parse(str(Hostlist(names)))) == names


def test_a_list_of_100_kb_is_exact():
    names = [f"n{n}" for n in range(0, 50_000, 2)]
    text = str(Hostlist(names))
    assert len(text) > 100_000
    assert list(Hostlist.parse(text)) == names


def test_spaces_and_line_ends_separate_names():
    assert list(Hostlist.parse(" n1, n2\r\nn[3, 4]\n")) == ["n1", "n2", "n3", "n4"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("n[1-1000000000]", f"1000000000 hosts, and the limit is {MAX_HOSTS}"),
        ("n[1-2000000]x", f"2000000 names and ranges, and the limit is {MAX_PARTS}"),
        (f"n{'1' * 18}[1-2000000]", f"the limit is {MAX_PARTS}"),
        pytest.param("a," * (MAX_PARTS + 1), f"more than {MAX_PARTS} names", id="many names"),
        pytest.param("n" * (MAX_NAME_CHARS + 1), "character 1 is longer than", id="a long name"),
        ("n[1-3", "at character 2 is never closed"),
        ("n1-3]", "at character 5 was never opened"),
        ("n[1,5-2]", "'5-2' at character 5 runs backwards"),
        ("n[1,,2]", "'' at character 5 is neither"),
        ("n[a]", "'a' at character 3 is neither"),
        ("r[1-2]n[1-2]", "a second bracket at character 8"),
        ("n\x1b1", "at character 2 is not allowed"),
    ],
)
def test_a_fault_is_named_with_its_place(text, fault):
    with pytest.raises(InputError, match=fault) as caught:
        Hostlist.parse(text)
    assert str(caught.value).isprintable()


def test_the_longest_list():
    hosts = Hostlist.parse(f"n[1-{MAX_HOSTS}]")
    assert (len(hosts), hosts[MAX_HOSTS - 1]) == (MAX_HOSTS, f"n{MAX_HOSTS}")
    assert Hostlist.parse(str(hosts)) == hosts


def test_a_position_past_the_end():
    with pytest.raises(IndexError):
        Hostlist.parse("n[0-1]")[2]
    with pytest.raises(IndexError):
        Hostlist.parse("n[0-1]").select(IdSet([2]))


@given(name_lists)
def test_text_round_trip(names):
    hosts = Hostlist(names)
    copy = Hostlist.parse(str(hosts))
    assert list(copy) == [copy[i] for i in range(len(copy))] == names
    assert (copy, hash(copy)) == (hosts, hash(hosts))


@given(name_lists, name_lists)
def test_operations_agree_with_python_lists(a, b):
    left, right = Hostlist(a), Hostlist(b)
    assert Hostlist.join([left, right]) == Hostlist(a + b)
    assert list(left.find(right)) == [i for i, name in enumerate(a) if name in b]
    assert list(left.without(right)) == [name for name in a if name not in b]
    assert sorted(left.unique()) == sorted(set(a))
    assert [name in left for name in a + b] == [name in a for name in a + b]


@given(name_lists, st.sets(st.integers(0, 30)))
def test_select(names, wanted):
    positions = sorted(i for i in wanted if i < len(names))
    assert Hostlist(names).select(IdSet(positions)) == Hostlist(names[i] for i in positions)


def flux_expand(hosts):
    # On stdin, since as an argument Flux would take a name such as 7 for a job's id.
    command = ["flux", "hostlist", "--expand", "-"]
    done = subprocess.run(command, input=str(hosts), capture_output=True, text=True, check=True)
    return done.stdout.split()


@needs_flux
@settings(max_examples=10)
@given(st.lists(name_lists, min_size=20, max_size=20))
def test_flux_reads_what_we_write(lists):
    names = ["w01", "w3", "w003", "n4294967296", *(name for names in lists for name in names)]
    assert flux_expand(Hostlist(names)) == names


@needs_flux
def test_flux_reads_more_ranges_than_it_takes_in_one_bracket():
    names = [f"n{n}" for n in range(0, 22_000, 2)]
    assert flux_expand(Hostlist(names)) == names
