import errno
import os
import select
import signal
import subprocess
import time

import pytest

from tests.instance import PATIENCE_S, environment, error_line, fluxres, wait_for
from tests.modules.job_manager import work
from tests.modules.job_manager.work import await_all, ended, nodes, row
from tests.modules.pool.leasing import acquire, await_counts, pool, submit
from tests.processes import is_alive, numbers, parent_of
from tests.schemas.test_schemas import faults

POOLS = "--conf", "pools.lic.size=2", "--conf", 'pools.Dev-Board.items=["a", "b"]'


@pytest.fixture(scope="module")
def shared(module_instance):
    return module_instance("--size", 2, *nodes("n[0-1]"), *POOLS)


@pytest.fixture
def client(shared):
    client = shared.client(1)
    yield client
    client.rpc("job-manager.cancel", {"all": True})
    await_all(client)
    client.rpc("resource.supply", {"pool": "lic", "size": 2})
    for name in ("lic", "Dev-Board"):
        await_counts(client, name, held=0, waiting=0)


def refusal(call, *args, **options):
    with pytest.raises(OSError) as caught:
        call(*args, **options)
    return caught.value.errno, caught.value.strerror


def test_a_lease_is_acknowledged_granted_and_lapses_unless_renewed(client):
    first, ack = acquire(client, {"LIC": 2}, ttl=3600)
    lease = first.next(PATIENCE_S)
    (second, two), (third, three) = (acquire(client, {"lic": 2}, ttl=0.1) for _ in range(2))
    assert [ack["place"], two["place"], three["place"]] == [1, 1, 2]
    assert lease["items"] == {"lic": ["0", "1"]}
    assert faults("pool.acquire:response", ack) == faults("pool.acquire:response", lease) == []
    assert faults("pool.list:response", next(client.stream("pool.watch"))) == []
    assert client.rpc("pool.renew", {"key": ack["key"]}) == {"ttl": 3600}
    client.rpc("pool.release", {"key": ack["key"]})
    assert first.next(PATIENCE_S) is None
    assert lease["fence"] < second.next(PATIENCE_S)["fence"] < third.next(PATIENCE_S)["fence"]
    assert refusal(second.next)[0] == errno.ETIME
    assert refusal(client.rpc, "pool.renew", {"key": two["key"]})[0] == errno.ESRCH
    assert refusal(acquire, client, {"lic": 2}, key=two["key"], held=True)[0] == errno.ESRCH


@pytest.mark.parametrize("has_unread", [False, True])
def test_a_lease_ends_with_its_connection_unless_it_is_detached(shared, client, has_unread):
    holder = shared.client(1)
    for key, detached in [("kept", True), ("tied", False)]:
        acquire(holder, {"lic": 1}, key=key, ttl=3600, detached=detached)[0].next(PATIENCE_S)
    if has_unread:  # Then its broker reads a reset, and no end of file.
        holder.stream("pool.watch")
        select.select([holder._connection._socket], [], [], PATIENCE_S)
    holder.close()
    await_counts(client, "lic", held=1)
    assert client.rpc("pool.renew", {"key": "kept"})
    client.rpc("pool.release", {"key": "kept"})


@pytest.mark.parametrize(
    ("pools", "text"),
    [
        ({"nope": 1}, "no pool 'nope': use one of lic, dev-board"),
        ({"lic": -1}, "cannot take -1 of pool lic: ask for 1 to 10000"),
        ({"dev-board": 3}, "cannot take 3 of pool dev-board: it has 2 in all"),
        ({"lic": 1, "LIC": 1}, "pool LIC is named twice"),
    ],
)
def test_what_can_never_be_granted_is_refused(client, pools, text):
    assert text in refusal(acquire, client, pools)[1]
    assert text in refusal(submit, client, **pools)[1]


def test_jobs_wait_without_cores_or_time_and_follow_the_size(shared, client, gate):
    first = submit(client, gate.script, cc="1-10", duration_s=3600, lic=1)
    gate.await_tasks(2)
    assert ended(client, submit(client, cores=2))[0] == "completed"
    last = row(client, first + 9)
    assert (last["expiration"], len(gate.pids)) == (None, 2)
    assert last["reason"] == "waits for pool lic=1 (2 held, 2 usable, 8 waiting)"
    shared.cli("pool", "set", "LIC", 5)
    gate.await_tasks(5)
    client.rpc("resource.supply", {"pool": "lic", "size": 1})
    client.rpc("job-manager.cancel", {"ids": [first, first + 9]})
    await_counts(client, "lic", size=1, held=4, waiting=4)
    assert shared.cli("pool", "list", "-n", "lic").stdout.split()[:5] == ["lic", "1", "1", "4", "4"]
    gate.open()
    done = [job for job in await_all(client) if first < job["id"] < first + 9]
    assert {job["state"] for job in done} == {"completed"}
    fences = [job["lease"]["fence"] for job in done]
    assert fences == sorted(fences)


def test_jobs_that_wait_for_cores_keep_no_items_from_jobs_or_commands(client, gate):
    submit(client, gate.script, cc="1-2", cores=3)
    gate.await_tasks(2)
    first = submit(client, cc="1-10", cores=4, lic=1)
    await_counts(client, "lic", held=0, waiting=10)
    for _ in range(3):
        assert ended(client, submit(client, lic=2)) == ("completed", "")
    stream, ack = acquire(client, {"lic": 2})
    assert stream.next(PATIENCE_S)["fence"]
    client.rpc("pool.release", ack)
    gate.open()
    assert {ended(client, first + n)[0] for n in range(10)} == {"completed"}


def test_a_job_that_finds_its_items_gone_is_served_next(client, gate):
    submit(client, gate.script, cc="1-2", cores=3)
    gate.await_tasks(2)
    wide = submit(client, cores=4, lic=2)
    passer = submit(client, "sleep 600", lic=1)
    wait_for(lambda: row(client, passer)["state"] == "running")
    gate.open()
    wait_for(lambda: row(client, wide)["reason"].startswith("waits for pool lic=2"))
    late = submit(client, lic=1)
    await_counts(client, "lic", held=1, waiting=2)
    assert ended(client, submit(client, cores=4))[0] == "completed"  # It keeps no cores meanwhile.
    client.rpc("job-manager.cancel", {"ids": [passer]})
    assert ended(client, late)[0] == ended(client, wide)[0] == "completed"
    assert row(client, wide)["lease"]["fence"] < row(client, late)["lease"]["fence"]


def test_each_attempt_has_its_own_lease(client, tmp_path):
    script = f"echo $FLUXRES_LEASE_FENCE >>{tmp_path}/fences; false"
    id_ = work.submit(client, script, retry=2, pools=(("lic", 2),))
    assert ended(client, id_)[0] == "failed"
    first, second, third = numbers(tmp_path / "fences")
    assert first < second < third


def test_a_job_stands_aside_for_drained_nodes(client, gate):
    submit(client, gate.script, cc="1-2", cores=4)
    gate.await_tasks(2)
    id_ = submit(client, lic=2)
    await_counts(client, "lic", held=0, waiting=1)
    client.rpc("resource.drain", {"targets": "0-1"})
    await_counts(client, "lic", held=0, waiting=0)
    assert row(client, id_)["reason"].startswith("waits for nodes that are down")
    gate.open()
    client.rpc("resource.undrain", {"targets": "0-1"})
    assert ended(client, id_) == ("completed", "")


def test_a_job_stands_aside_when_it_gets_too_long_for_a_window(client, gate):
    submit(client, gate.script, cc="1-2", cores=4)
    gate.await_tasks(2)
    start = time.time() + 3600
    window = client.rpc(
        "resource.maintenance-add",
        {"targets": "0-1", "start": start, "end": start + 60, "force": True},
    )
    long, short = (submit(client, duration_s=limit_s, lic=2) for limit_s in (3599.5, 60))
    wait_for(lambda: time.time() > start - 3599.5)
    await_counts(client, "lic", waiting=1)
    gate.open()
    assert ended(client, short)[0] == "completed"
    assert "run into maintenance" in row(client, long)["reason"]
    client.rpc("resource.maintenance-cancel", {"ids": [window["id"]]})
    assert ended(client, long)[0] == "completed"


@pytest.mark.parametrize("command", [("run", "--pool"), ("alloc", "--pool"), ("pool", "hold")])
def test_commands_find_their_items(shared, client, command):
    script = "echo $FLUXRES_POOL_DEV_BOARD $FLUXRES_POOL_LIC; exit 3"
    result = shared.cli(*command, "dev-board=2, LIC", "--", "sh", "-c", script, check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("a,b 0\n", "", 3)


def test_the_end_of_a_held_command_hangs_up_on_nobody(shared, client):
    """Under cron, the script's group is an orphan. The kernel must not take that for news."""
    script = """
        sleep 600 & kill -STOP $!
        until grep -q stopped /proc/$!/status; do sleep 0.01; done
        fluxres pool hold lic sh -c 'until test $(ps -o pgid= $PPID) = $PPID; do sleep 0.01; done'
        grep -c stopped /proc/$!/status; kill -9 $!"""
    env = environment(**shared.env())
    said = subprocess.check_output(["sh", "-c", script], env=env, start_new_session=True)
    assert said == b"1\n"


def hold(instance, tmp_path, *options):
    """The command, and the pids of its child and of a daemon that this started."""
    script = f"setsid sleep 600 & echo $$ $! >{tmp_path}/pids; wait"
    holder = instance.spawn("pool", "hold", *options, "lic=2", "sh", "-c", script, rank=1)
    return holder, wait_for(lambda: numbers(tmp_path / "pids"))


@pytest.mark.parametrize("victim", ["command", "guard"])
def test_kill_9_ends_the_work_and_then_frees_the_lease(shared, client, tmp_path, victim):
    holder, pids = hold(shared, tmp_path, "--ttl", "1h")
    stream, ack = acquire(client, {"lic": 1})
    os.kill(holder.pid if victim == "command" else parent_of(pids[0]), signal.SIGKILL)
    assert stream.next(PATIENCE_S)["fence"] and not any(map(is_alive, pids))
    client.rpc("pool.release", ack)


def test_a_holder_that_cannot_renew_stops_by_itself(shared, client, tmp_path):
    holder, pids = hold(shared, tmp_path, "--ttl", "2s")
    shared.kill(1, signal.SIGSTOP)
    try:
        assert "could not be renewed for 2s" in holder.stderr.readline()
    finally:
        shared.kill(1, signal.SIGCONT)
    assert holder.wait() == 1 and not any(map(is_alive, pids))


def test_holders_and_waiters_live_through_reloads(shared, client, gate, tmp_path):
    first = submit(client, gate.script, cc="1-3", **{"dev-board": 1})
    holder, pids = hold(shared, tmp_path)
    gate.await_tasks(2)
    before = client.rpc("pool.list")
    for name in ("pool", "jobs", "resource"):
        client.rpc("module.reload", {"name": name}, rank=0)
        wait_for(lambda: client.rpc("pool.list") == before)
    gate.open()
    assert [ended(client, first + n)[0] for n in range(3)] == ["completed"] * 3
    client.rpc("pool.release", {"key": pool(client, "lic")["leases"][0]["key"]})
    assert holder.wait() == 1 and not any(map(is_alive, pids))


def test_leases_outlive_a_crash_and_the_pool_itself(instance, tmp_path):
    (config := tmp_path / "c.toml").write_text("[pools.lic]\nsize = 1\n")
    flags = *nodes(), "--config", config, "--statedir", tmp_path / "s"
    crashed = instance(*flags)
    stream, ack = acquire(client := crashed.client(), {"lic": 1})
    lease, id_ = stream.next(PATIENCE_S), submit(client, lic=1)
    crashed.kill(0)
    crashed.process.wait()
    client = (running := instance(*flags)).client()
    stream, again = acquire(client, {"lic": 1}, key=ack["key"], held=True)
    assert (again["place"], stream.next(PATIENCE_S)) == (0, lease)
    await_counts(client, "lic", waiting=1)
    config.write_text("[pools.other]\nsize = 1\n")
    running.cli("config", "reload", "--force")
    assert ended(client, id_) == ("failed", "it can never run: no pool 'lic': use one of other")
    assert pool(client, "lic")["held"] == 1
    assert ended(client, id_ := submit(client, other=1))[0] == "completed"
    assert row(client, id_)["lease"]["fence"] > lease["fence"]


def test_bad_flags_get_one_line():
    assert "has no count" in error_line(fluxres("run", "--pool", "lic=", "true", check=False))
    assert "COMMAND are needed" in error_line(fluxres("pool", "hold", "lic", "--", check=False))
