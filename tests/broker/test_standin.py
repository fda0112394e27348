"""Modules that load at their first request."""

import errno

import pytest

from tests.broker.sample import WITH_SAMPLE
from tests.errors import refused
from tests.instance import wait_for

WAITING = {"pool", "exec", "jobs"}


def modules(client):
    return {module["name"]: module for module in client.rpc("module.list")["mods"]}


def waiting(client):
    return {name for name, module in modules(client).items() if "StandIn" in module["path"]}


@pytest.fixture
def sleepy(instance, tmp_path):
    """An instance whose module `sleepy` starts once tmp_path/open exists."""
    table = '[[modules]]\nname = "sleepy"\nclass = "tests.broker.sleepy:SleepyStandIn"\n'
    (tmp_path / "sleepy.toml").write_text(table)
    gate = str(tmp_path / "open")
    return instance(env=WITH_SAMPLE | {"FLUXRES_RC_PATH": str(tmp_path), "GATE": gate})


def test_queries_of_resources_leave_the_stand_ins_in_place(instance):
    running = instance()
    for query in ("info", "list", "status"):
        running.cli("resource", query)
    assert waiting(running.client()) == WAITING


def test_the_real_modules_have_the_same_order_services_and_answers(instance):
    running = instance()
    client = running.client()

    def seen():
        services = [(name, module["services"]) for name, module in modules(client).items()]
        return services, client.rpc("job-manager.allocated")

    before = seen()
    assert running.cli("run", "echo", "hello").stdout == "hello\n"
    client.rpc("pool.list")
    assert not waiting(client)
    assert seen() == before


def test_a_module_with_work_of_its_own_starts_with_the_instance(instance, tmp_path):
    assert not waiting(instance("--statedir", tmp_path).client())
    assert "jobs" not in waiting(instance("--sched", "fcfs").client())
    assert "exec" not in waiting(instance("--size", 2).client())
    assert "pool" not in waiting(instance("--conf", "pools.seat.size=1").client())


def test_a_pool_from_a_reload_loads_the_pool_module(instance, tmp_path):
    (config := tmp_path / "site.toml").write_text("")
    running = instance("--config", config)
    config.write_text("[pools.seat]\nsize = 1\n")
    running.cli("config", "reload")
    client = running.client()
    wait_for(lambda: "pool" not in waiting(client))


def test_requests_and_their_cancellations_wait_for_the_start(sleepy, tmp_path):
    client, leaving = sleepy.client(), sleepy.client()
    long = client.stream("sleepy.count", {"n": 100, "pad": 10_000})  # It needs more credit.
    client.stream("sleepy.count", {"n": 1, "then": "hang"}).cancel()
    leaving.stream("sleepy.count", {"n": 1, "then": "hang"})
    wait_for(lambda: modules(client)["sleepy"]["requests"] == 3)
    leaving.close()
    wait_for(lambda: modules(client)["sleepy"]["requests"] == 2)
    (tmp_path / "open").touch()
    assert [response["index"] for response in long] == list(range(100))
    wait_for(lambda: modules(client)["sleepy"]["requests"] == 0)
    assert sleepy.stderr == ""


def test_a_start_that_fails_is_told_and_can_be_tried_again(sleepy, tmp_path):
    (tmp_path / "open").write_text("no licence")
    client = sleepy.client()
    for _ in range(2):
        with refused(errno.ENOSYS, "no licence"):
            client.rpc("sleepy.stats-get")
    (tmp_path / "open").write_text("")
    sleepy.cli("module", "reload", "sleepy")
    assert client.rpc("sleepy.stats-get") == {"produced": 0}


def test_a_removal_during_the_start_removes_the_real_module(sleepy, tmp_path):
    client = sleepy.client()
    hanging = client.stream("sleepy.hang")
    removal = client.stream("module.remove", {"name": "sleepy"})
    client.rpc("broker.ping")
    (tmp_path / "open").touch()
    list(removal)
    with refused(errno.ENOSYS, "sleepy was unloaded"):
        hanging.next()
    with refused(errno.ENOSYS, "no service"):
        client.rpc("sleepy.ping")
