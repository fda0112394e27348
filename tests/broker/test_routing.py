"""Requests and events in a binary tree of seven."""

import errno

import pytest

from fluxres.wire.message import NORESPONSE, STREAMING, UPSTREAM, json_payload
from tests.broker.sample import WITH_SAMPLE, open_requests
from tests.errors import refused
from tests.instance import wait_for
from tests.wire.raw import RawClient


@pytest.fixture(scope="module")
def tree(module_instance):
    return module_instance("--size", 7, "--fanout", 2, env=WITH_SAMPLE)


@pytest.mark.parametrize("route", ["0", "3", "0!2!6", "6!2!0", "3!1!4", "3!1!0!2!5"])
def test_a_request_by_rank_takes_the_shortest_way(tree, route):
    reply = tree.client(int(route[0])).rpc("broker.ping", rank=int(route[-1]))
    assert reply["route"] == route


def test_the_nearest_service_answers_unless_the_request_is_for_upstream(tree):
    assert tree.client(5).rpc("sample.ping")["rank"] == 5
    with RawClient(tree.uri_of(5)) as leaf, RawClient(tree.uri) as root:
        assert leaf.ask("sample.ping", flags=UPSTREAM, number=5).json()["rank"] == 2
        assert root.ask("sample.ping", flags=UPSTREAM, number=0).number == errno.ENOSYS


@pytest.mark.parametrize("asked", [0, 1, 3, 4, 6])
def test_any_rank_may_be_asked_what_only_rank_0_knows(tree, asked):
    with tree.client(3).stream("resource.journal", rank=asked) as journal:
        assert journal.next()["events"][0]["name"] == "restart"


@pytest.mark.parametrize(
    ("topic", "rank", "errnum", "text"),
    [
        ("nosuch.ping", None, errno.ENOSYS, "no service matching nosuch.ping"),
        ("nosuch.ping", 6, errno.ENOSYS, "no service matching nosuch.ping"),
        ("broker.nosuch", None, errno.ENOSYS, "no method broker.nosuch"),
        ("broker.ping", 7, errno.EHOSTUNREACH, "no such rank"),
        ("sample.count", None, errno.EPROTO, "streaming flag"),
        ("broker.shutdown", None, errno.EINVAL, "for rank 0"),
    ],
)
def test_a_request_that_nobody_can_serve_is_refused(tree, topic, rank, errnum, text):
    with refused(errnum, text):
        tree.client(3).rpc(topic, rank=rank)


def test_a_request_may_ask_for_no_response(tree):
    with RawClient(tree.uri_of(3)) as raw:
        for topic in ("broker.ping", "nosuch.ping", "sample.count", "sample.count-cancel"):
            raw.request(topic, {"n": 1}, flags=NORESPONSE, number=6)
        assert raw.ask("attr.get", {"name": "rank"}, number=6).json()["value"] == "6"


def test_a_cancelled_stream_ends_with_enodata_and_frees_its_matchtag(tree):
    with RawClient(tree.uri_of(3)) as raw:
        for _ in range(2):
            count = {"n": 1, "then": "hang"}
            raw.ask("sample.count", count, flags=STREAMING, number=6, matchtag=9)
            raw.request("sample.count-cancel", {"matchtag": 9}, flags=NORESPONSE, number=6)
            last = raw.receive()
            assert (last.matchtag, last.number) == (9, errno.ENODATA)


def test_a_client_that_leaves_takes_its_requests_with_it(tree):
    onlooker = tree.client()
    with RawClient(tree.uri_of(3)) as raw:
        raw.request("sample.hang", number=5)
        raw.request("sample.count", {"n": 10**9}, flags=STREAMING, number=5)
        wait_for(lambda: open_requests(onlooker, 5) == 2)
    wait_for(lambda: open_requests(onlooker, 5) == 0)


def test_every_subscriber_gets_events_in_one_order(tree):
    clients = [tree.client(rank) for rank in range(7)]
    for client in clients:
        client.subscribe("order.")
        client.subscribe("order.a")
    for rank, client in enumerate(clients):
        client.publish("unheard")
        client.publish("order.a", {"from": rank})
    first, *others = ([client.next_event() for _ in range(7)] for client in clients)
    assert others == [first] * 6
    assert sorted(event.payload["from"] for event in first) == list(range(7))
    assert [event.sequence for event in first] == sorted({event.sequence for event in first})


def test_unsubscribing(tree):
    client = tree.client(4)
    client.subscribe("old")
    client.subscribe("new")
    client.rpc("event.unsubscribe", {"topic": "old"})
    client.publish("old")
    client.publish("new")
    assert client.next_event().topic == "new"
    with refused(errno.ENOENT, "not subscribed"):
        client.rpc("event.unsubscribe", {"topic": "old"})


def test_a_client_serves_the_ranks_below_it_until_it_leaves(tree):
    caller = tree.client(3)
    with RawClient(tree.uri_of(1)) as server:
        assert server.ask("service.add", {"service": "shop"}).number == 0
        with refused(errno.EEXIST):
            tree.client(1).rpc("service.add", {"service": "shop"})
        with refused(errno.ENOENT, "did not add"):
            tree.client(1).rpc("service.remove", {"service": "shop"})
        with refused(errno.ENOSYS):
            tree.client(2).rpc("shop.buy")
        stream = caller.stream("shop.buy", {"item": "fan"})
        request = server.receive()
        server.send(request.reply(json_payload({"sold": request.json()["item"]})))
        assert stream.next() == {"sold": "fan"}
    with refused(errno.ENOSYS, "has left"):
        stream.next()
    with refused(errno.ENOSYS, "no service"):
        caller.rpc("shop.buy")


def test_a_serving_client_hears_of_cancels_and_disconnects(tree):
    with RawClient(tree.uri) as server, tree.client(6) as caller:
        server.ask("service.add", {"service": "bank"})
        caller.stream("bank.watch").cancel()
        request, cancel = server.receive(), server.receive()
        assert cancel.topic == "bank.watch-cancel"
        assert cancel.json() == {"matchtag": request.matchtag}
        caller.close()
        disconnect = server.receive()
        assert (disconnect.topic, disconnect.routes[0]) == ("bank.disconnect", request.routes[0])
        assert server.ask("service.remove", {"service": "bank"}).number == 0


@pytest.mark.parametrize(("name", "rank"), [("", None), ("a.b", None), ("far", 0)])
def test_a_service_needs_a_plain_name_on_the_clients_own_broker(tree, name, rank):
    with refused(errno.EINVAL):
        tree.client(3).rpc("service.add", {"service": name}, rank=rank)
