"""A reader that stalls three links from rank 0 costs little, and misses nothing that matters."""

import re
from pathlib import Path

from fluxres.model import IdSet
from tests.broker.sample import WITH_SAMPLE
from tests.modules.resource.queries import configured, events, order, status

CHAIN = ("--size", 4, "--fanout", 1)


def resident_bytes(running, rank):
    text = Path(f"/proc/{running.pid(rank)}/status").read_text()
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", text)[1])


def test_a_producer_runs_only_a_little_ahead(instance):
    running = instance(*CHAIN, env=WITH_SAMPLE)
    stream = running.client(3).stream("sample.count", {"n": 1000, "pad": 10_000}, rank=0)
    onlooker = running.client(3)
    for _ in range(500):  # Each round trip would let it produce several more.
        produced = onlooker.rpc("sample.stats-get", rank=0)["produced"]
    assert 0 < produced < 200
    assert [response["index"] for response in stream] == list(range(1000))


def test_a_monitors_backlog_merges_into_the_right_state(instance):
    running = instance(*CHAIN, *configured("n[0-4095]"))
    admin, monitor = running.client(), running.client(3).stream("resource.monitor")
    up = IdSet.parse(monitor.next()["up"])
    scattered = str(IdSet(range(0, 4096, 2)))  # So that each response is large.
    for _ in range(60):
        order(admin, "drain", scattered)
        order(admin, "undrain", scattered)
    last_seq, responses = order(admin, "drain", "1"), []
    while not responses or responses[-1]["seq"] < last_seq:
        responses.append(response := monitor.next())
        up = (up | IdSet.parse(response["up"])) - IdSet.parse(response["down"])
    assert str(up) == status(admin)["up"] == "0,2-3"
    assert len(responses) < 60


def test_journals_wait_in_the_store_and_not_in_any_broker(instance):
    running = instance(*CHAIN, *configured("n[0-3]"))
    admin = running.client()
    drain = {"targets": "1", "reason": "r" * 8000, "mode": "overwrite"}
    for reply in [admin.stream("resource.drain", drain) for _ in range(500)]:
        reply.next()
    history = events(running.client(3))
    before = [resident_bytes(running, rank) for rank in range(4)]
    stalled = [running.client(3).stream("resource.journal") for _ in range(20)]
    for _ in range(2):  # Time enough for each of the stalled to have been sent its 4 MB.
        assert events(running.client(3)) == history
    for rank in range(4):
        assert resident_bytes(running, rank) - before[rank] < 20 * 2**20, f"rank {rank}"
    caught_up = []
    while page := stalled[0].next()["events"]:
        caught_up += page
    assert caught_up == history
