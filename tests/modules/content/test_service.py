"""Blobs cross each link once."""

import contextlib
import errno
import json
import signal

import msgpack
import pytest

from fluxres.modules.content.cache import digest_of
from fluxres.wire.message import STREAMING
from tests.instance import wait_for
from tests.modules.resource.queries import configured
from tests.wire.raw import RawClient


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda running, rank: stack.enter_context(RawClient(running.uri_of(rank)))


def hold(raw, blob):
    return raw.ask("content.hold", blob, flags=STREAMING).json()["digest"]


def begin_fetch(raw, holders):
    raw.request("content.fetch", {"blobs": holders}, flags=STREAMING)


def end_fetch(raw):
    found = {}
    while not (response := raw.receive()).number:
        found.update([msgpack.unpackb(response.payload)])
    assert response.number == errno.ENODATA
    return found


def fetch(raw, holders):
    begin_fetch(raw, holders)
    return end_fetch(raw)


def stats(running, rank):
    with running.client(rank) as client:
        return client.rpc("content.stats-get")


def test_many_blobs_travel_in_one_request_and_are_cached_on_the_way(instance, connect):
    running = instance("--size", 3, "--fanout", 1)
    holder, asker = connect(running, 2), connect(running, 0)
    blobs = {hold(holder, blob): blob for blob in (bytes([n]) * 10_000 for n in range(50))}
    assert fetch(asker, dict.fromkeys(blobs, 2)) == blobs
    running.kill(2)
    assert fetch(asker, dict.fromkeys(blobs, 2)) == blobs
    for rank in (0, 1):
        counts = stats(running, rank)
        assert (counts["requests"], counts["received"]) == (1, {str(rank + 1): 50})


def test_a_blob_on_its_way_is_not_fetched_again_nor_lost_with_its_first_asker(instance, connect):
    running = instance("--size", 2)
    digest = hold(connect(running, 1), b"blob")
    running.kill(1, signal.SIGSTOP)
    first, *others = askers = [connect(running, 0) for _ in range(3)]
    for asker in askers:
        begin_fetch(asker, {digest: 1})
        asker.ask("broker.ping")
    first.socket.close()
    running.kill(1, signal.SIGCONT)
    assert [end_fetch(asker) for asker in others] == [{digest: b"blob"}] * 2
    assert stats(running, 1)["served"] == 1


def test_a_blob_that_cannot_be_had_gets_a_reason(instance, connect):
    running = instance("--size", 2)
    asker = connect(running, 0)
    found = fetch(asker, {"a": 0, "b": 1, "c": 9})
    assert all("does not hold" in found[digest] for digest in "abc")
    running.kill(1, signal.SIGSTOP)
    begin_fetch(asker, {"b": 1})
    wait_for(lambda: stats(running, 0)["requests"] == 2)
    running.kill(1)
    assert "link to rank 1 was lost" in end_fetch(asker)["b"]


def test_a_blob_that_fails_its_digest_is_refused_and_not_cached(instance, connect):
    running = instance("--size", 2)
    running.cli("module", "remove", "content", rank=1)
    faulty, asker, digest = connect(running, 1), connect(running, 0), digest_of(b"right")
    faulty.ask("service.add", {"service": "content"})
    begin_fetch(asker, {digest: 1})
    request = faulty.receive()
    faulty.send(request.reply(msgpack.packb([digest, b"wrong"])))
    faulty.send(request.refuse(errno.ENODATA))
    assert end_fetch(asker) == {digest: "the blob from rank 1 fails its digest"}
    assert {"refused": 1, "blobs": 0}.items() <= stats(running, 0).items()


def test_the_cache_of_a_broker_is_bounded(instance, connect):
    running = instance("--size", 2)
    holder, asker = connect(running, 1), connect(running, 0)
    size, count = 8 * 2**20, stats(running, 0)["max_bytes"] // (8 * 2**20)
    for n in range(count + 1):
        digest = hold(holder, bytes([n]) * size)
        assert len(fetch(asker, {digest: 1})[digest]) == size
    assert {"blobs": count, "cached_bytes": count * size}.items() <= stats(running, 0).items()


def test_one_topology_at_most_crosses_each_link_among_equal_nodes(instance, topologies):
    running = instance("--size", 15, "--fanout", 2, "--hwloc-xml", topologies(*[64] * 15))
    for rank in (0, 14, 13, 7):
        (response,) = running.client(rank).stream(
            "resource.discover", {"format": "xml", "follow": False}
        )
        assert list(response["resources"]) == ["0-14"]
    crossings = [count for r in range(15) for count in stats(running, r)["received"].values()]
    assert set(crossings) == {1}
    shown = running.cli("module", "stats", "content", "--rank", 14).stdout
    assert json.loads(shown)["received"] == {"6": 1}


def test_rank_0_serves_a_large_answer_once_for_each_child(instance):
    running = instance("--size", 7, "--fanout", 2, *configured("n[0-99]"))
    request = {"format": "jgf", "follow": False}
    streams = [running.client(rank).stream("resource.discover", request) for rank in range(7)]
    first, *others = ([response["resources"] for response in stream] for stream in streams)
    assert len(first) == 1 and others == [first] * 6
    assert [stats(running, rank)["served"] for rank in range(3)] == [2, 2, 2]
