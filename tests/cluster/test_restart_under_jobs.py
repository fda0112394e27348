"""A broker of a system instance goes away under its jobs. `scenario.py` has the happy cases."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.cluster.system import await_up, on
from tests.instance import environment, wait_for
from tests.modules.job_manager.work import ended, row, submit
from tests.processes import await_death, is_alive

SOON = 'exec.reattach-timeout = "1.5s"'


def helpers_of(broker):
    """The fork server and the shells."""
    below = psutil.Process(broker.process.pid).children(recursive=True)
    return [process.pid for process in below if process.name().startswith("fluxres-")]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_if_it_stays_away_its_jobs_fail_and_nothing_is_left(system, gate, number):
    site = system(2, SOON).boot()
    job = submit(admin := site.client(), f"setsid sleep 600 & {gate.script}", **on(1))
    gate.await_tasks()
    pids = [p.pid for p in psutil.Process(site.brokers[1].process.pid).children(recursive=True)]
    site.brokers[1].kill(number)
    assert ended(admin, job) == ("failed", "rank 1 (n1) went offline")
    await_death(pids)
    site.start(1)
    assert ended(admin, submit(admin, **on(1))) == ("completed", "")


def test_input_output_and_signals_arrive_once_and_old_shells_leave(system):
    site = system(2).boot()
    script = "trap 'echo signal' USR1; while read line || read line; do echo $line; done; exit 3"
    command = ["fluxres", "run", "--requires", "host:n1", "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(**site.env(1)), bufsize=0, **pipes) as run:
        run.stdin.write(b"one\n")
        assert run.stdout.readline() == b"one\n"
        site.cli("job", "kill", "-s", "USR1", 1)
        assert run.stdout.readline() == b"signal\n"
        old = helpers_of(site.brokers[1])
        for number in (signal.SIGKILL, signal.SIGTERM):
            site.brokers[1].kill(number)
            run.stdin.write(b"%d\n" % number)
            site.start(1)
            assert run.stdout.readline() == b"%d\n" % number
        assert (run.communicate()[0], run.returncode) == (b"", 3)
    await_death(old)
    assert len(old) == 2


def test_an_adopted_job_is_canceled_times_out_or_loses_its_shell(system, gate):
    site = system(2, cores="0-2").boot()
    admin = site.client()
    canceled, orphaned = (submit(admin, gate.script, **on(1)) for _ in range(2))
    tasks = gate.await_tasks(2)
    late = submit(admin, "touch started; sleep 600", cwd=site.folder, duration_s=2, **on(1))
    wait_for((site.folder / "started").exists)
    shells = helpers_of(site.brokers[1])
    site.brokers[1].kill()
    site.start(1)
    await_up(admin, "0-1")
    admin.rpc("job-manager.cancel", {"ids": [canceled]})
    assert ended(admin, canceled)[0] == "canceled"
    [task] = filter(is_alive, tasks)
    [shell] = {parent.pid for parent in psutil.Process(task).parents()[:1]} & set(shells)
    os.kill(shell, signal.SIGKILL)
    assert "its shell died" in ended(admin, orphaned)[1] and not is_alive(task)
    assert ended(admin, late) == ("timeout", "its time limit of 2s ran out")


def test_a_broker_of_another_protocol_says_so_and_its_jobs_get_no_more_time(system, gate, tmp_path):
    (tmp_path / "newer.py").write_text(
        "from fluxres.broker.module import Module\n"
        "from fluxres.broker.overlay import admission\n"
        "admission.PROTOCOLS = range(99, 100)\n"
    )
    (tmp_path / "rc.toml").write_text('modules = [{name = "newer", class = "newer:Module"}]')
    site = system(2, 'exec.reattach-timeout = "4s"').boot()
    job = submit(admin := site.client(), gate.script, **on(1))
    [task] = gate.await_tasks()
    site.brokers[1].kill(signal.SIGTERM)
    wait_for(lambda: row(admin, job)["reason"] == "waits for the broker of n1 to return")

    def is_refused_and_the_task_dead():
        env = {"PYTHONPATH": str(tmp_path), "FLUXRES_RC_PATH": str(tmp_path)}
        newer = site.launch(1, env=env).ended()
        assert newer.returncode == 1 and "upgrade its parent" in newer.stderr
        return not is_alive(task)

    wait_for(is_refused_and_the_task_dead)
    assert ended(admin, job) == ("failed", "rank 1 (n1) went offline")


def test_without_a_lasting_rundir_its_jobs_end_with_it(system, gate):
    site = system(2)
    site.start(0)
    node = site.spawn("broker", "--config", site.config, "--host", "n1").serving()
    submit(site.client(), gate.script, **on(1))
    tasks = gate.await_tasks()
    node.kill(signal.SIGTERM)
    assert not any(map(is_alive, tasks))
