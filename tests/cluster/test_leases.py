import errno
import os
import signal

import pytest

from tests.broker.test_credentials import NOBODY
from tests.errors import refused
from tests.instance import PATIENCE_S
from tests.modules.job_manager.work import is_alive
from tests.modules.pool.leasing import acquire, await_counts, pool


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
