import errno

import pytest

from fluxres.client import Client
from fluxres.wire.framing import MAX_TOPIC_BYTES
from fluxres.wire.limits import MAX_REQUEST_BYTES
from tests.broker.sample import WITH_SAMPLE, open_requests
from tests.errors import refused
from tests.instance import wait_for


@pytest.fixture
def client(pair):
    with Client(pair.uri) as client:
        yield client


def test_the_uri_comes_from_the_environment(pair, monkeypatch):
    monkeypatch.setenv("FLUXRES_URI", pair.uri_of(1))
    with Client() as client:
        assert client.attribute("rank") == "1"
        assert client.attribute("rank", rank=0) == "0"


@pytest.mark.parametrize(
    ("uri", "errnum", "text"),
    [
        (None, errno.ENOENT, "FLUXRES_URI is not set"),
        ("ssh://n1", errno.EINVAL, "write local://PATH"),
        ("local:///no/such", errno.ENOENT, "cannot connect to local:///no/such"),
        ("local:///" + "x" * 200, errno.EINVAL, "too long"),
    ],
)
def test_a_bad_uri_is_explained(monkeypatch, uri, errnum, text):
    monkeypatch.delenv("FLUXRES_URI", raising=False)
    with refused(errnum, text):
        Client(uri)


def test_a_stream_is_iterated_to_its_end(client):
    stream = client.stream("sample.count", {"n": 2000, "pad": 200}, rank=1)
    assert [response["index"] for response in stream] == list(range(2000))
    assert stream.next() is None


def test_an_error_comes_after_the_responses_before_it(client):
    stream = client.stream("sample.count", {"n": 1, "then": "fail"})
    assert stream.next()["index"] == 0
    with refused(errno.EDOM, "out of numbers"):
        stream.next()
    assert stream.next() is None


def test_leaving_a_stream_cancels_it(client):
    with client.stream("sample.count", {"n": 3, "then": "hang"}, rank=1) as stream:
        stream.next()
        assert open_requests(client, 1) == 1
    assert stream.next() is None
    wait_for(lambda: open_requests(client, 1) == 0)


def test_a_time_out_cancels_a_request_but_not_a_stream(client):
    with refused(errno.ETIMEDOUT, "no response to sample.hang within 0.01 s"):
        client.rpc("sample.hang", timeout_s=0.01)
    wait_for(lambda: open_requests(client, 0) == 0)
    with client.stream("sample.count", {"n": 0, "then": "hang"}) as stream:
        with pytest.raises(TimeoutError):
            stream.next(0)
        assert open_requests(client, 0) == 1


def test_many_streams_are_read_in_any_order(client):
    streams = [client.stream("sample.count", {"n": n % 5}, rank=n % 2) for n in range(2000)]
    lengths = [len(list(stream)) for stream in reversed(streams)]
    assert lengths[::-1] == [n % 5 for n in range(2000)]


@pytest.mark.parametrize("topic", ["", "\0", "a\udcff", "t" * (MAX_TOPIC_BYTES + 1)], ids=len)
def test_a_bad_topic_is_refused_and_the_connection_stays(client, topic):
    with refused(errno.EINVAL, "a topic must"):
        client.rpc(topic)
    assert client.attribute("rank") == "0"


def test_an_oversized_request_is_refused_and_the_connection_stays(client):
    with refused(errno.EMSGSIZE, f"the limit is {MAX_REQUEST_BYTES}"):
        client.rpc("broker.ping", {"pad": "p" * MAX_REQUEST_BYTES})
    pad = "p" * (MAX_REQUEST_BYTES - 100)
    assert client.rpc("broker.ping", {"pad": pad}, rank=1)["pad"] == pad


def test_cancelling_the_longest_topic_keeps_the_connection(client):
    client.stream("t" * MAX_TOPIC_BYTES).cancel()
    assert client.attribute("rank") == "0"


def test_events_wait_while_requests_are_made(client):
    client.subscribe("test.")
    client.publish("test.one", {"a": 1})
    assert client.attribute("size") == "2"
    assert client.next_event()[:2] == ("test.one", {"a": 1})
    with refused(errno.ETIMEDOUT, "no event"):
        client.next_event(0.01)


def test_a_closed_client_says_so(client):
    client.close()
    with refused(errno.EBADF, "closed"):
        client.attribute("rank")


def test_a_lost_connection_fails_every_call_after_what_had_arrived(instance):
    running = instance("--size", 2, env=WITH_SAMPLE)
    client = running.client(1)
    stream = client.stream("sample.count", {"n": 1, "then": "hang"})
    wait_for(lambda: client.rpc("sample.stats-get")["produced"])
    running.kill(1)
    assert stream.next()["index"] == 0
    for call in (stream.next, client.next_event, lambda: client.attribute("rank")):
        with refused(errno.ECONNRESET, "closed the connection"):
            call()
