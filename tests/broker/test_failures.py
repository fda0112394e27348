"""Brokers die, pause and come back. In a binary tree, rank 1 is the parent of 3 and 4."""

import errno
import signal

import pytest

from fluxres.model import IdSet
from tests.broker.sample import WITH_SAMPLE, open_requests
from tests.errors import refused
from tests.instance import wait_for
from tests.modules.resource.queries import await_status, contexts, order, reasons

TREE = ("--size", 5, "--fanout", 2)


def impatient(offline_after):
    return "--conf", "tbon.torpid_max=0.5s", "--conf", f"tbon.tcp_user_timeout={offline_after}"


def ever(client, name):
    return str(IdSet.union_of(IdSet.parse(context["idset"]) for context in contexts(client, name)))


def has_logged(client, text):
    return any(text in entry["message"] for entry in client.stream("broker.dmesg"))


def test_every_request_across_a_lost_link_fails_and_is_cancelled_beyond_it(instance):
    running = instance(*TREE, env=WITH_SAMPLE)
    root, leaf = running.client(0), running.client(3)
    forever = {"n": 0, "then": "hang"}
    crossing = [
        root.stream("sample.hang", rank=1),
        root.stream("sample.count", forever, rank=4),
        leaf.stream("sample.count", forever, rank=2),
    ]
    aside = root.stream("sample.count", forever, rank=2)
    wait_for(lambda: [open_requests(root, rank) for rank in (1, 2, 4)] == [1, 2, 1])
    running.kill(1)
    for stream in crossing:
        with refused(errno.EHOSTUNREACH, "the link to rank 1 was lost"):
            stream.next()
    with refused(errno.EHOSTUNREACH, "rank 1 is offline"):
        root.rpc("broker.ping", rank=1)
    beyond = running.client(4)
    wait_for(lambda: (open_requests(root, 2), open_requests(beyond, 4)) == (1, 0))
    with pytest.raises(TimeoutError):
        aside.next(0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_children_of_a_dead_router_attach_higher_and_are_never_offline(instance, number):
    running = instance(*TREE)
    root = running.client()
    running.kill(1, number)
    await_status(root, online="0,2-4", torpid="", up="0,2-4")
    assert root.rpc("overlay.status")["children"] == {"0": "2-4"}
    order(running.client(4), "drain", "3", "typed on an orphan")
    assert reasons(root) == {"3": "typed on an orphan"}
    assert ever(root, "offline") == "1"


def test_an_orphan_skips_every_dead_ancestor(instance):
    running = instance("--size", 5, "--fanout", 1)
    for rank in (3, 2):
        running.kill(rank)
    root = running.client()
    wait_for(lambda: root.rpc("overlay.status")["children"] == {"0": "1", "1": "4"})
    assert root.rpc("broker.ping", rank=4)["route"] == "0!1!4"


def test_a_silent_router_is_torpid_with_its_subtree_and_then_lively(instance):
    running = instance(*TREE, *impatient("1h"))
    root = running.client()
    await_status(root, up="0-4")
    running.kill(1, signal.SIGSTOP)
    await_status(root, online="0-4", torpid="1,3-4", up="0,2")
    running.kill(1, signal.SIGCONT)
    await_status(root, torpid="", up="0-4")
    assert IdSet.parse(ever(root, "lively")) >= IdSet([1, 3, 4])
    assert ever(root, "offline") == ""


def test_a_rank_that_stays_silent_is_given_up_and_rejoins_still_drained(instance):
    running = instance(*TREE, *impatient("1.5s"))
    root = running.client()
    await_status(root, up="0-4")
    order(root, "drain", "4", "bad fan")
    running.kill(4, signal.SIGSTOP)
    with refused(errno.EHOSTUNREACH):
        root.rpc("broker.ping", rank=4)
    await_status(root, offline="4", torpid="")
    assert contexts(root, "offline")[-1]["cause"] == "silent"
    running.kill(4, signal.SIGCONT)
    await_status(root, online="0-4", up="0-3")
    assert root.rpc("broker.ping", rank=4)["route"] == "0!1!4"


def test_rank_0_paused_past_the_time_out_blames_nobody(instance):
    running = instance(*TREE, *impatient("1.5s"))
    root, children = running.client(), [running.client(1), running.client(2)]
    await_status(root, up="0-4")
    running.kill(0, signal.SIGSTOP)
    wait_for(lambda: all(has_logged(child, "rank 0 ended: silent") for child in children))
    running.kill(0, signal.SIGCONT)
    wait_for(lambda: all(has_logged(child, "attached again") for child in children))
    await_status(root, up="0-4")
    assert root.rpc("broker.ping", rank=4)["route"] == "0!1!4"
    assert ever(root, "offline") == ""


@pytest.mark.parametrize("until", ["ended: silent", "attached again"])
def test_a_router_paused_past_the_time_out_blames_nobody(instance, until):
    running = instance(*TREE, *impatient("1.5s"))
    root, children = running.client(), [running.client(3), running.client(4)]
    await_status(root, up="0-4")
    running.kill(1, signal.SIGSTOP)
    await_status(root, offline="1")
    wait_for(lambda: all(has_logged(child, until) for child in children))
    running.kill(1, signal.SIGCONT)
    await_status(root, up="0-4")
    assert [root.rpc("broker.ping", rank=rank)["rank"] for rank in range(5)] == [0, 1, 2, 3, 4]
    assert ever(root, "offline") == "1"
