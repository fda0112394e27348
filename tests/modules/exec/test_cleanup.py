"""No process outlives its job."""

import os
import signal

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import ended, is_alive, nodes, numbers, parent_of, submit

DAEMONS = """
sleep 1000 & echo $! >>daemons
(setsid sleep 1000 & echo $! >>daemons)
(env -i setsid nohup sh -c 'trap "" TERM; exec sleep 1000' >/dev/null 2>&1 & echo $! >>daemons)
"""


@pytest.fixture
def flux(instance):
    return instance("--size", 2, *nodes("n[0-1]"))


@pytest.fixture
def script(gate, tmp_path):
    return f"cd {tmp_path}; {DAEMONS} {gate.script}"


@pytest.fixture
def processes(gate, tmp_path):
    def started(tasks=1):
        pids = gate.await_tasks(tasks) + numbers(tmp_path / "daemons")
        assert len(pids) == 4 * tasks and all(map(is_alive, pids))
        return pids

    return started


def await_death(pids):
    wait_for(lambda: not any(map(is_alive, pids)))


def test_daemons_end_with_their_own_job_and_no_other(flux, script, processes, gate):
    client = flux.client()
    id_ = submit(client, script)
    pids = processes()
    assert ended(client, submit(client, "setsid sleep 1000 &")) == ("completed", "")
    assert all(map(is_alive, pids))
    gate.open()
    assert ended(client, id_) == ("completed", "")
    assert not any(map(is_alive, pids))


def test_a_canceled_task_that_ignores_sigterm_is_killed(flux, script, processes):
    client = flux.client()
    id_ = submit(client, f"trap '' TERM; {script}")
    pids = processes()
    client.rpc("job-manager.cancel", {"ids": [id_]})
    assert ended(client, id_)[0] == "canceled"
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("rank", [0, 1])
def test_nothing_outlives_a_killed_broker(flux, script, processes, rank):
    submit(flux.client(), script, slots=2, nodes=2)
    pids = processes(2)
    flux.kill(rank)
    await_death(pids)


def test_nothing_outlives_a_killed_shepherd_and_the_next_job_runs(flux, script, processes):
    client = flux.client()
    id_ = submit(client, script)
    pids = processes()
    os.kill(parent_of(pids[0]), signal.SIGKILL)
    assert ended(client, id_) == ("failed", "rank 0: the tasks' shepherd died")
    await_death(pids)
    assert ended(client, submit(client)) == ("completed", "")


@pytest.mark.parametrize("command", [["run"], ["alloc", "fluxres", "run"]], ids=lambda c: c[0])
def test_nothing_outlives_a_killed_command(flux, script, processes, command):
    process = flux.spawn(*command, "sh", "-c", script)
    pids = processes()
    process.kill()
    assert ended(flux.client(), 1) == ("canceled", "the command that waited for it is gone")
    await_death(pids)
