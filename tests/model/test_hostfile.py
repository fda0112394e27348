import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import Hostlist, InputError
from fluxres.model.hostfile import hosts_in
from fluxres.model.hosttext import ONE_NAME
from fluxres.model.nodes import Nodes


@pytest.mark.parametrize(
    "text",
    [
        "# rack 1: n9 is away\r\nn1  # new\r\n\r\nn2\r\n#n3",
        "n1 slots=4 max_slots = 8\nn2\tslots=4",
        "n1:4\nn2:2 binding=user:0,1",
        "\ufeff# rack 1\rn1\rn2",
        "n1:4,n2:4",
        "n[1-2]*4",
    ],
)
def test_a_host_file_gives_its_hosts(text):
    assert str(Hostlist.parse(hosts_in(text))) == "n[1-2]"
    assert str(Nodes.numbered(Hostlist.parse("n[0-9]")).resolve(text)) == "1-2"


@pytest.mark.parametrize("text", ["fe80::1", "odd;y", "n[1, 2 ]", "7 8", "10.0.0.1 n1"])
def test_a_plain_list_stays_as_it_is(text):
    assert hosts_in(text) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n1 4\nn2 4", "n1:4 for a number of slots, or n1,4 for two hosts"),
        ("n1\nNodeName=n2 CPUs=4", "'NodeName=n2' has '='"),
        ('"n1";"n2"\n', "which no host name has"),
    ],
)
def test_what_may_be_no_host_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        hosts_in(text)


def test_a_host_that_really_has_such_a_name_is_found():
    nodes = Nodes.numbered(Hostlist.parse("a,a#1,a:4"))
    assert [str(nodes.resolve(name)) for name in ("a#1", "a:4", "a:2")] == ["1", "2", "0"]


@given(st.from_regex(ONE_NAME, fullmatch=True))
def test_a_plain_name_needs_no_check(name):
    assert hosts_in(name) == name
    assert list(Hostlist.parse(f"{name},")) == [name]
