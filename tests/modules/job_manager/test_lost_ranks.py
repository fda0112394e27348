"""Jobs when a broker dies. With a fan-out of 1, rank 1 is the router of rank 2."""

import signal
import subprocess

import pytest

from fluxres.model.constraint import parse_query
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import ended, nodes, row, spawn, submit
from tests.processes import is_alive


@pytest.fixture
def chain(instance):
    return instance("--size", 3, "--fanout", 1, *nodes("n[0-2]"))


def test_a_dead_rank_fails_its_jobs_and_their_tasks_end_everywhere(chain, gate):
    client = chain.client()
    wide = submit(client, gate.script, slots=3, nodes=3)
    pids = gate.await_tasks(3)
    spared = submit(client, gate.script, constraint=parse_query("host:n1"))
    gate.await_tasks(4)
    chain.kill(2)
    assert ended(client, wide) == ("failed", "rank 2 (n2) went offline")
    wait_for(lambda: not any(map(is_alive, pids)))
    waiting = submit(client, slots=3, nodes=3)
    assert row(client, waiting)["reason"].startswith("waits for nodes that are down")
    gate.open()
    assert ended(client, spared) == ("completed", "")


def test_a_job_behind_a_killed_router_keeps_all_its_output(chain):
    expected = subprocess.check_output(["seq", "1000000"])
    with spawn(chain, "run", "--requires", "host:n2", "seq", "1000000") as job:
        begun = job.stdout.read(10**6)
        chain.kill(1)
        assert begun + job.stdout.read() == expected
        assert job.wait(PATIENCE_S) == 0


def test_a_job_behind_a_killed_router_gets_all_its_input(chain, tmp_path):
    source = tmp_path / "in"
    source.write_bytes(subprocess.check_output(["seq", "1000000"]))
    with (
        source.open() as stdin,
        spawn(chain, "run", "--requires", "host:n2", "cat", stdin=stdin) as job,
    ):
        begun = job.stdout.read(10**6)
        chain.kill(1)
        assert begun + job.stdout.read() == source.read_bytes()
        assert job.wait(PATIENCE_S) == 0


def test_a_cancel_that_is_lost_with_a_router_still_ends_the_job(chain, gate):
    client = chain.client()
    id_ = submit(client, gate.script, constraint=parse_query("host:n2"))
    (pid,) = gate.await_tasks()
    chain.kill(1, signal.SIGSTOP)
    client.rpc("job-manager.cancel", {"ids": [id_]})
    chain.kill(1)
    assert ended(client, id_)[0] == "canceled"
    assert not is_alive(pid)


def test_a_rank_that_was_away_during_a_reload_is_up_only_once_its_tasks_are_dead(instance, gate):
    impatient = "--conf", "tbon.torpid_max=1s", "--conf", "tbon.tcp_user_timeout=1s"
    flux = instance("--size", 2, *nodes("n[0-1]"), *impatient)
    client = flux.client()
    id_ = submit(client, f"trap '' TERM; {gate.script}", constraint=parse_query("host:n1"))
    (pid,) = gate.await_tasks()
    flux.kill(1, signal.SIGSTOP)
    assert ended(client, id_) == ("failed", "rank 1 (n1) went offline")
    flux.cli("module", "reload", "resource")
    flux.kill(1, signal.SIGCONT)
    wait_for(lambda: client.rpc("resource.status")["up"] == "0-1")
    assert not is_alive(pid)
