import errno
import time

import pytest

from tests.errors import refused
from tests.modules.resource.queries import configured, order


@pytest.fixture
def running(instance):
    return instance("--size", 3, *configured("n[0-3]"), "--conf", "resource.exclude=n0")


def change(response):
    return response["up"], response["down"], response["why"]


def test_a_snapshot_and_then_each_change_with_all_its_causes(running):
    admin, monitor = running.client(), running.client(1).stream("resource.monitor")
    first = monitor.next()
    assert first["snapshot"] and first["epoch"]
    assert change(first) == ("1-2", "0,3", {"excluded": "0", "offline": "3"})
    seq = order(admin, "drain", "2-3")
    second = monitor.next()
    assert change(second) == ("", "2-3", {"drained": "2-3", "offline": "3"})
    assert second["seq"] >= seq and second["inventory_seq"] == first["inventory_seq"]
    order(admin, "drain", "2", "a new reason is no change")
    order(admin, "down", "2")
    assert change(monitor.next()) == ("", "2", {"drained": "2", "stopped": "2"})
    order(admin, "undrain", "2-3")
    assert change(monitor.next()) == ("2", "3", {"offline": "3"})
    admin.rpc("broker.shutdown")
    assert monitor.next() is None


def test_since_gives_what_changed_or_else_a_snapshot(running):
    client = running.client(2)

    def first(since):
        with client.stream("resource.monitor", {"since": since}) as monitor:
            return monitor.next()

    start = first(None)
    place = {"epoch": start["epoch"], "seq": start["seq"]}
    assert change(first(place)) == ("", "", {})
    order(client, "drain", "1")
    assert (change(first(place)), first(place)["snapshot"]) == (("", "1", {"drained": "1"}), False)
    for other in ({"epoch": "other"}, {"seq": 10**9}, {"seq": -1}):
        assert first(place | other) == first(None)
    client.rpc("module.reload", {"name": "resource"}, rank=0)
    assert first(place)["snapshot"]


def test_batch_holds_changes_back_and_merges_them(running):
    client = running.client()
    slow, batched = (client.stream("resource.monitor", {"batch": s}) for s in (3600, 1.5))
    assert slow.next()["up"] == batched.next()["up"] == "1-2"
    began = time.monotonic()
    for verb, targets in [("drain", "1"), ("drain", "2"), ("undrain", "1")]:
        order(client, verb, targets)
    if time.monotonic() - began < 1.5:  # Or the machine stalled, and a batch rightly came between.
        assert change(batched.next()) == ("", "2", {"drained": "2"})
    with pytest.raises(TimeoutError):
        slow.next(0)
    with refused(errno.EINVAL, "3600 or less"):
        client.stream("resource.monitor", {"batch": 3601}).next()
