"""`fluxres join` adds a node, or brings one back."""

import signal

import pytest

from fluxres.client import Client
from tests.cluster.system import await_up, departures, on
from tests.instance import PATIENCE_S, error_line
from tests.modules.job_manager.work import ended, nodes, row, submit
from tests.modules.resource.queries import await_status, contexts, order, reasons, status


def rank_of(broker):
    with Client(broker.serving().uri) as client:
        return int(client.attribute("rank"))


def test_a_new_node_is_probed_appears_in_open_streams_and_takes_queued_jobs(
    instance, background, gate
):
    running = instance("--size", 2, "--hosts", "n[0-1]", *nodes("n[0-1]", "0"))
    admin, watcher = running.client(), running.client(1)
    discover, monitor = watcher.stream("resource.discover"), watcher.stream("resource.monitor")
    assert discover.next()["ranks"] == monitor.next()["up"] == "0-1"
    submit(admin, gate.script, slots=2, nodes=2)
    queued = submit(admin)
    node = background("join", "--host", "extra", env=running.env(1))
    assert rank_of(node) == 2
    while (news := discover.next(PATIENCE_S))["ranks"] != "2":
        pass
    assert news["resources"]["execution"]["nodelist"] == ["extra"]
    while monitor.next(PATIENCE_S)["up"] != "2":
        pass
    assert (ended(admin, queued)[0], row(admin, queued)["nodelist"]) == ("completed", "extra")
    assert watcher.attribute("hostlist") == "n[0-1],extra"
    admin.rpc("module.reload", {"name": "resource"})
    await_up(admin, "0-2")
    assert departures(admin) == []
    running.stop()
    assert node.ended().returncode == 0


def test_a_node_comes_back_by_name_or_by_rank_with_its_drain(instance, background):
    running = instance("--size", 3, "--hosts", "n[0-2]", *nodes("n[0-3]"))
    admin = running.client()
    order(admin, "drain", "2", "fan")
    running.kill(1)
    running.kill(2)
    await_status(admin, online="0")
    wishes = [("--host", "n2"), ("--rank", 1), ("--host", "n3")]
    joiners = [background("join", *wish, env=running.env()) for wish in wishes]
    assert [rank_of(node) for node in joiners] == [2, 1, 3]
    await_status(admin, online="0-3", up="0-1,3")
    assert reasons(admin) == {"2": "fan"}


def test_nodes_that_join_at_once_get_a_rank_each(instance, background):
    running = instance()
    joiners = [background("join", env=running.env()) for _ in range(3)]
    assert sorted(map(rank_of, joiners)) == [1, 2, 3]
    await_up(running.client(), "0-3")
    running.kill(0)
    assert [node.ended().returncode for node in joiners] == [0, 0, 0]


def test_a_wish_that_cannot_be_met_is_refused_and_changes_nothing(instance, background):
    running = instance("--size", 2, "--hosts", "n[0-1]", *nodes("n[0-1]"))
    joiners = {
        said: background("join", *wish, env=running.env())
        for said, wish in {
            "n1 has a running broker": ("--host", "n1"),
            "n0 is rank 0, which is running": ("--host", "n0"),
            "the next new one is 2": ("--rank", 5),
            "rank 1 is n1, not x": ("--rank", 1, "--host", "x"),
        }.items()
    }
    for said, node in joiners.items():
        assert said in error_line(node.ended())
    admin = running.client()
    assert (status(admin)["up"], contexts(admin, "join"), departures(admin)) == ("0-1", [], [])


def test_a_configured_node_is_verified_when_it_joins(system):
    site = system(2, cores="0-4095", verify=True)
    site.start(0)
    assert rank_of(site.spawn("join", "--config", site.config, "--host", "n1")) == 1
    admin = site.client()
    await_status(admin, online="0-1", pending="", up="")
    assert {drain["source"] for drain in status(admin)["drain"].values()} == {"verify"}


@pytest.mark.parametrize("by_config", [True, False], ids=["by config", "by URI"])
def test_a_node_that_joined_a_system_instance_outlives_rank_0(system, gate, by_config):
    site = system(2).boot()
    words = ["join", "--host", "n2", *(["--config", site.config] if by_config else [])]
    node = site.spawn(*words, rank=1)
    await_up(admin := site.client(), "0-2")
    job = submit(admin, gate.script, **on(2))
    gate.await_tasks()
    site.brokers[0].kill()
    site.start(0)
    await_up(admin := site.client(), "0-2")
    gate.open()
    assert ended(admin, job) == ("completed", "")
    assert node.kill(signal.SIGTERM).returncode == 0
    assert rank_of(site.spawn(*words)) == 2
    await_up(admin, "0-2")
