import errno
import os
import signal

import pytest

from tests.broker.test_credentials import NOBODY
from tests.cluster.system import timing
from tests.errors import refused
from tests.instance import PATIENCE_S, error_line, fluxres, wait_for
from tests.modules.job_manager.work import ended, nodes, row
from tests.modules.pool.leasing import acquire, await_counts, pool, submit
from tests.processes import is_alive


def test_holders_and_running_jobs_keep_their_leases_as_rank_0_restarts(system, gate):
    site, work = system(2, "pools.lic.size = 3").boot(), ["sh", "-c", gate.script]
    commands = [
        site.spawn("run", "--requires", "host:n1", "--pool", "lic", *work),
        *(site.spawn("pool", "hold", "lic", *work, rank=rank) for rank in (0, 1)),
    ]
    tasks = gate.await_tasks(3)
    commands.append(site.spawn("pool", "hold", "lic", *work, rank=1))
    await_counts(admin := site.client(), "lic", waiting=1)
    before = pool(admin, "lic")
    site.brokers[0].kill()
    site.start(0)
    await_counts(site.client(), "lic", **before)
    assert all(map(is_alive, tasks)) and len(gate.pids) == 3
    gate.open()
    assert [(c.ended().returncode, c.stderr) for c in commands] == [(0, "")] * 4
    await_counts(site.client(), "lic", held=0)


@pytest.mark.parametrize("how", ["the node returns", "the admin overrules"])
def test_a_lease_outlasts_its_job_while_the_tasks_may_be_alive(system, gate, how):
    site = system(2, f"pools.lic.size = 1\n{timing(1, 2)}").boot()
    admin = site.client()
    admin.rpc("resource.drain", {"targets": "0"})
    first = submit(admin, gate.script, lic=1)
    [task] = gate.await_tasks()
    admin.rpc("resource.undrain", {"targets": "0"})
    second = submit(admin, f"! kill -0 {task}", lic=1)
    assert "cancel the job" in error_line(site.cli("pool", "release", first, check=False))
    site.brokers[1].send(signal.SIGSTOP)
    try:
        assert ended(admin, first) == ("failed", "rank 1 (n1) went offline")
        for name in ("jobs", "pool"):
            admin.rpc("module.reload", {"name": name})
        wait_for(lambda: f"'fluxres pool release {first}'" in row(admin, second)["reason"])
        assert is_alive(task) and pool(admin, "lic")["held"] == 1
        if how == "the admin overrules":
            site.cli("pool", "release", first)
            assert ended(admin, second) == ("failed", "exit status 1")
    finally:
        site.brokers[1].send(signal.SIGCONT)
    assert ended(admin, second)[0] == ("completed" if how == "the node returns" else "failed")
    await_counts(admin, "lic", held=0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_lease_outlives_its_holders_broker(system, number):
    site = system(2, "pools.lic.size = 1").boot()
    stream, ack = acquire(holder := site.client(1), {"lic": 1}, ttl=3600)
    stream.next(PATIENCE_S)
    _waiting = acquire(holder, {"lic": 1})
    site.brokers[1].kill(number)
    await_counts(admin := site.client(), "lic", waiting=0)
    assert admin.rpc("pool.renew", {"key": ack["key"]}) == {"ttl": 3600}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_guests_see_pools_and_not_their_providers(system):
    pools = 'pools.a = {size = 1, provider = {acquire = "get secret", env = {KEY = "secret"}}}'
    site = system(1, f"access.allow-guest-user = true\n{pools}")
    site.start(0)
    site.folder.chmod(0o711)
    os.seteuid(NOBODY)
    try:
        guest = site.client()
    finally:
        os.seteuid(0)
    assert guest.rpc("config.get")["pools"] == {"a": {"size": 1, "provider": {}}}
    assert "secret" in str(site.client().rpc("config.get"))
    assert pool(guest, "a")["size"] == 1
    with refused(errno.EPERM, "guests may only read"):
        guest.stream("pool.acquire", {"pools": {"a": 1}}).next()


def test_after_a_restore_no_fence_repeats_and_the_backups_leases_end(instance, tmp_path, gate):
    flags, state, saved = (*nodes(), "--conf", "pools.lic.size=1"), tmp_path / "s", tmp_path / "b"
    with instance(*flags, "--statedir", state) as running:
        first = submit(client := running.client(), gate.script, cc="1-2", lic=1)
        gate.await_tasks()
        fluxres("store", "backup", "--statedir", state, saved)
        gate.open()
        assert ended(client, first + 1)[0] == "completed"
        fence = row(client, first + 1)["lease"]["fence"]
    client = instance(*flags, "--statedir", saved).client()
    assert ended(client, first) == ("failed", "the store was restored while it ran")
    assert ended(client, new := submit(client, lic=1))[0] == "completed"
    assert row(client, new)["lease"]["fence"] > fence
    assert row(client, first + 1)["reason"].startswith("is held")
