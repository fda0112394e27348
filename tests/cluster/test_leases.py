from tests.modules.jobs.work import is_alive
from tests.modules.pool.leasing import await_counts, pool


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
