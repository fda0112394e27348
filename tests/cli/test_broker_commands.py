import json
import re
import signal

import pytest

from tests.instance import error_line, wait_for
from tests.shared import needs_flux

TREE = ("--size", 7, "--fanout", 2, "--hosts", "n[0-6]")


@pytest.fixture(scope="module")
def tree(module_instance):
    return module_instance(*TREE)


def test_getattr(tree):
    assert tree.cli("getattr", "rank", rank=5).stdout == "5\n"
    assert tree.cli("getattr", "--rank", "n3", "local-uri").stdout == f"{tree.uri_of(3)}\n"
    every = json.loads(tree.cli("getattr", "--json").stdout)
    assert {"size": "7", "hostlist": "n[0-6]", "instance-level": "0"}.items() <= every.items()
    assert re.search(r"^tbon.topo +kary:2$", tree.cli("getattr").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("target", "reached", "route"),
    [("6", "6!broker", "1!0!2!6"), ("n3", "3!broker", "1!3"), ("content", "1!content", "1")],
)
def test_ping(tree, target, reached, route):
    lines = tree.cli("ping", "-c2", "-i0", "-p8", target, rank=1).stdout.splitlines()
    pattern = rf"{reached}.ping pad=8 seq=(\d) time=[\d.]+ ms \({route}\)"
    assert [re.fullmatch(pattern, line)[1] for line in lines] == ["0", "1"]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["getattr", "nosuch"], "no attribute 'nosuch'"),
        (["getattr", "-r", "1-2", "rank"], "name one rank"),
        (["ping", "-c1", "9"], "no rank 9"),
        (["ping", "-c1", "3!nosuch"], "no service matching nosuch.ping"),
        (["ping", "-c1", "\udcff"], "UTF-8"),
        (["module", "stats", "\udcff"], "UTF-8"),
        (["module", "stats", "nosuch"], "nosuch"),
        (["dmesg", "-r", "m1"], "no host m1"),
    ],
)
def test_a_bad_target_gets_one_line(tree, words, text):
    assert text in error_line(tree.cli(*words, check=False))


def test_dmesg_shows_one_brokers_log(tree):
    tree.cli("module", "reload", "resource", "-r", 4)
    assert "Z module.info[4]: loaded resource\n" in tree.cli("dmesg", "-r", 4).stdout
    entries = map(json.loads, tree.cli("dmesg", "--json", rank=4).stdout.splitlines())
    assert {entry["rank"] for entry in entries} == {4}


def test_overlay_status_and_dmesg_tell_of_a_death(instance):
    running = instance(*TREE)
    log = running.spawn("dmesg", "--follow")
    running.kill(2)
    assert any("rank 2 left: link closed" in line for line in log.stdout)
    drawing = [
        "0 n0: online",
        "├─ 1 n1: online",
        "│  └─ 3-4 n[3-4]: online",
        "└─ 5-6 n[5-6]: online",
        "2 n2: offline",
    ]
    wait_for(lambda: running.cli("overlay", "status", rank=3).stdout.splitlines() == drawing)
    assert json.loads(running.cli("overlay", "status", "--json").stdout)["offline"] == "2"
    log.send_signal(signal.SIGINT)
    assert (log.wait(), log.stderr.read()) == (128 + signal.SIGINT, "")


@needs_flux
def test_stock_flux_reaches_the_brokers(tree):
    assert tree.flux("getattr", "rank", rank=3).stdout == "3\n"
    assert tree.flux("hostlist", "instance").stdout == "n[0-6]\n"
    assert "(0!1!3)" in tree.flux("ping", "-c1", "3!resource").stdout
    client = tree.client(6)
    client.subscribe("test.")
    tree.flux("event", "pub", "test.hello", '{"a":1}', rank=3)
    assert client.next_event()[:2] == ("test.hello", {"a": 1})
