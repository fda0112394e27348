"""Brokers on separate networks, over tcp."""

import os

from tests.cluster.system import await_up, departures, on, timing
from tests.instance import PATIENCE_S
from tests.modules.job_manager.work import ended, submit
from tests.modules.resource.queries import await_status, order, reasons, status
from tests.processes import is_alive


def test_a_short_partition_costs_nothing(network, system, gate):
    site = system(3, timing(0.5, 100), fanout=1, network=network).boot()
    admin = site.client()
    job = submit(admin, gate.script, **on(2))
    gate.await_tasks()
    network.cut(0)
    await_status(admin, up="0", torpid="1-2")
    drain = site.client(2).stream("resource.drain", {"targets": "0", "reason": "from afar"})
    gate.open()
    network.heal(0)
    assert drain.next(PATIENCE_S)["seq"]
    await_up(admin, "1-2")
    assert (ended(admin, job), departures(admin)) == (("completed", ""), [])


def test_after_a_long_partition_a_rank_is_up_only_once_its_old_tasks_are_dead(
    network, system, gate
):
    site = system(3, timing(1, 2.5), network=network).boot()
    admin = site.client()
    job = submit(admin, f"trap '' TERM; {gate.script}", **on(2))
    [task] = gate.await_tasks()
    network.cut(2)
    assert ended(admin, job) == ("failed", "rank 2 (n2) went offline")
    assert departures(admin) == [("2", "silent")]
    order(admin, "drain", "1", "meanwhile")
    monitor = admin.stream("resource.monitor")
    assert monitor.next()["up"] == "0"
    network.heal(2)
    while monitor.next(PATIENCE_S)["up"] != "2":
        pass
    assert not is_alive(task)
    assert reasons(site.client(2)) == {"1": "meanwhile"}
    assert ended(admin, submit(admin, **on(2))) == ("completed", "")


def test_an_allocation_spans_the_networks(network, system):
    site = system(3, network=network).boot()
    inside = ["fluxres", "run", "-N", 2, "readlink", "/proc/self/ns/net"]
    alloc = site.spawn("alloc", "-N", 2, "--requires", "not host:n1", *inside, rank=1).ended()
    assert alloc.returncode == 0, alloc.stderr
    theirs = {os.readlink(f"/proc/{site.brokers[rank].process.pid}/ns/net") for rank in (0, 2)}
    assert set(alloc.stdout.split()) == theirs
    assert status(site.client())["up"] == "0-2"
