"""The [bootstrap] table: ranks, the tree, endpoints, and what is said of a bad one."""

import cProfile
import pstats

import pytest

from fluxres.config.bootstrap import Bootstrap
from fluxres.config.table import Config, load_config
from fluxres.model.errors import InputError
from tests.config.files import write

DEFAULTS = 'default_port = 8050\ndefault_bind = "tcp://*:%p"\ndefault_connect = "tcp://%h:%p"\n'
PAIR = 'hosts = [{host = "a"}, {host = "b"}]\n'


def bootstrap(text, *settings):
    return Bootstrap(load_config(write("site.toml", f"[bootstrap]\n{text}"), settings))


def test_a_host_has_the_rank_of_its_first_place_and_the_keys_of_its_last():
    table = bootstrap(
        DEFAULTS
        + """hosts = [
            {host = "head", bind = "tcp://eth0:1"},
            {host = "n3,n1,n3,n2"},
            {host = "n[1-2]", parent = "n3"},
            {host = "n2", parent = "n1"},
            {host = "head", bind = "tcp://eth1:2"},
        ]"""
    )
    assert list(table.nodes.hosts) == ["head", "n3", "n1", "n2"]
    assert [table.ancestors(rank) for rank in range(4)] == [[], [0], [1, 0], [2, 1, 0]]
    assert str(table.routers) == "0-2"
    assert table.endpoint(0, "bind") == "tcp://eth1:2"
    assert table.endpoint(1, "connect") == "tcp://n3:8050"


def test_a_k_ary_tree_needs_no_parent_keys():
    table = bootstrap(DEFAULTS + 'hosts = [{host = "n[0-14]"}]', "tbon.topo=kary:2")
    assert (str(table.routers), table.ancestors(14)) == ("0-6", [6, 2, 0])


def test_leaves_need_no_endpoint_and_unix_sockets_no_key():
    root = '{host = "a", bind = "ipc://a", connect = "ipc://a"}'
    table = bootstrap(f'hosts = [{root}, {{host = "b"}}]')
    assert (table.has_endpoint(1), table.keys()) == (False, None)


def test_a_bom_and_crlf_change_nothing():
    text = f"\ufeff[bootstrap]\n{DEFAULTS}{PAIR}".replace("\n", "\r\n")
    table = Bootstrap(load_config(write("site.toml", text), ()))
    assert (str(table.nodes.hosts), table.endpoint(0, "connect")) == ("a,b", "tcp://a:8050")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PAIR, r"bootstrap.hosts: a must listen, and has no connect: give its entry connect = "),
        (DEFAULTS + 'hosts = "a,b"', r"bootstrap.hosts: .*array of tables"),
        (DEFAULTS + 'hosts = [{name = "a"}]', r"bootstrap.hosts\[0\].*host"),
        (DEFAULTS + 'hosts = [{host = "n[1-"}]', r"bootstrap.hosts\[0\].host: .*n\[1-"),
        (DEFAULTS + 'hosts = [{host = "a", parnet = "b"}]', r"parnet.*parent"),
        (
            DEFAULTS + 'hosts = [{host = "a"}, {host = "b", parent = "c"}]',
            r"bootstrap.hosts: the parent 'c' is no host: name one of a,b",
        ),
        (
            DEFAULTS + 'hosts = [{host = "a"}, {host = "b", parent = "n[1-2]"}]',
            r"bootstrap.hosts: the parent 'n\[1-2\]' is no host",
        ),
        (
            DEFAULTS + 'hosts = [{host = "a"}, {host = "b", parent = ""}]',
            r"bootstrap.hosts: the parent '' is no host",
        ),
        (
            DEFAULTS + 'hosts = [{host = "a"}, {host = "b", parent = "b"}]',
            r"bootstrap.hosts: the parents form a loop, b -> b: change",
        ),
        (
            DEFAULTS + 'hosts = [{host="a"}, {host="b", parent="c"}, {host="c", parent="b"}]',
            r"loop, b -> c -> b: change",
        ),
        (
            DEFAULTS + 'hosts = [{host = "a", parent = "b"}, {host = "b"}]',
            r"bootstrap.hosts: a is rank 0, and has a parent: take",
        ),
        (DEFAULTS.replace("8050", "70000") + PAIR, r"bootstrap.default_port: .*65535"),
        (DEFAULTS.replace("8050", '"8050"') + PAIR, r"bootstrap.default_port: .*8050"),
        (
            DEFAULTS.partition("\n")[2] + PAIR,
            r"bootstrap.default_connect: .* has %p: set bootstrap.default_port",
        ),
        (
            DEFAULTS.replace("tcp://*", "*") + PAIR,
            r"bootstrap.default_bind: a: bad bind '\*:8050': write tcp://ADDRESS:PORT",
        ),
        (
            DEFAULTS.replace("%h", "*") + PAIR,
            r"bootstrap.default_connect: a: nobody can connect .*: write %h",
        ),
        (
            DEFAULTS + 'hosts = [{host = "a", connect = "tcp://a:0"}, {host = "b"}]',
            r"bootstrap.hosts: a: bad connect 'tcp://a:0': write",
        ),
        (
            DEFAULTS.replace("*", "[::]") + PAIR,
            r"default_bind: a: .* is IPv6: set bootstrap.enable",
        ),
        (DEFAULTS + PAIR + '[tbon]\ntopo = "ring"', r"tbon.topo: 'ring' is not served: use"),
        (DEFAULTS + PAIR, r"bootstrap: tcp needs CURVE: run 'fluxres keygen FILE'"),
        (DEFAULTS.replace("tcp://*:%p", "ipc://a") + PAIR, r"bootstrap: tcp needs CURVE"),
    ],
)
def test_a_fault_is_one_line_with_the_file_the_key_and_the_mend(text, said):
    with pytest.raises(InputError, match=rf"^site\.toml: .*{said}") as caught:
        bootstrap(text).keys()
    assert "\n" not in str(caught.value)


def separate(index):
    return {"host": f"n{index}x"}


def in_a_chain(index):
    return separate(index) | ({"parent": f"n{index - 1}x"} if index else {})


def listed_twice(index):
    return separate(index // 2) | {"bind": "ipc://b"}


@pytest.mark.parametrize("entry", [separate, in_a_chain, listed_twice])
def test_the_work_is_in_proportion_to_the_entries(entry):
    def calls(count):
        hosts = [entry(index) for index in range(count)]
        table = {"hosts": hosts, "default_bind": "ipc://%h", "default_connect": "ipc://%h"}
        with cProfile.Profile() as profile:
            Bootstrap(Config({"bootstrap": table}, {}, [], [])).keys()
        return pstats.Stats(profile).total_calls

    assert calls(1024) < 5 * calls(256)
