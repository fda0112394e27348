"""Schedulers that die, or grant what they must not."""

import errno
import os
import signal

import pytest

from tests.errors import refused
from tests.instance import error_line, wait_for
from tests.modules.job_manager import work
from tests.modules.job_manager.work import ended, nodes, row, scheduler, states, submit
from tests.processes import is_alive, numbers

GREEDY = """
from fluxres.model import IdSet, Shape
from fluxres.sched import Scheduler

class Greedy(Scheduler):
    def schedule(self):
        for job in self.queue:
            rank = self.resources.select(IdSet([0]))
            self.start(job, rank._replace(shapes={Shape(IdSet([0])): rank.ranks}))
"""

UNLUCKY = """
from fluxres.client import Client
from fluxres.sched.fcfs import Fcfs

class Unlucky(Fcfs):
    grants = 0

    def start(self, job, placement):
        self.grants += 1
        if self.grants <= 3:
            with Client() as client:
                client.rpc("resource.drain", {"targets": "0"})
                while "are down" not in str([*client.stream("job-manager.list")]):
                    pass
        super().start(job, placement)

    def on_ended(self, job_id, placement):
        with Client() as client:
            client.rpc("resource.undrain", {"targets": "0", "mode": "update"})
"""

CRASHING = """
from fluxres.sched import Scheduler

class Crashing(Scheduler):
    def schedule(self):
        for job in self.queue:
            job.id / 0
"""

WITH_A_HELPER = """
import subprocess
from fluxres.sched.fcfs import Fcfs

helper = subprocess.Popen(["sleep", "1000"])
print(helper.pid, file=open(__file__ + ".pids", "a"), flush=True)

class WithAHelper(Fcfs):
    pass
"""


@pytest.fixture
def plugin(tmp_path):
    def write(source):
        (tmp_path / "plugin.py").write_text(source)
        return tmp_path / "plugin.py"

    return write


def ready_pid(client, other_than=None):
    def pid():
        status = scheduler(client)
        return status["state"] == "running" and status["pid"] != other_than and status["pid"]

    return wait_for(pid)


def test_killing_the_scheduler_under_load_loses_nothing_and_books_nothing_twice(instance, tmp_path):
    flux = instance(*nodes(cores="0-7"))
    client, pid, ran = flux.client(), None, tmp_path / "ran"
    script = "mkdir $FLUXRES_TASK_CORES && echo $FLUXRES_JOB_ID >>ran && rmdir $FLUXRES_TASK_CORES"
    for batch in range(4):
        submit(client, script, cc="1-50", cwd=tmp_path)
        pid = ready_pid(client, other_than=pid)
        wait_for(lambda least=50 * batch + 10: len(numbers(ran)) >= least)
        os.kill(pid, signal.SIGKILL)
    assert [job["state"] for job in work.await_all(client)] == ["completed"] * 200
    assert sorted(numbers(ran)) == list(range(1, 201))
    assert "refused" not in flux.cli("dmesg").stdout


def test_each_new_scheduler_learns_what_is_running(instance, gate):
    flux = instance(*nodes())
    client, pid = flux.client(), None
    submit(client, gate.script, cc="1-6")
    pids = gate.await_tasks(4)
    for name in ["fcfs", "topo", "backfill", "backfill"]:
        pid = ready_pid(client)
        flux.cli("sched", "use", name)
        ready_pid(client, other_than=pid)
        assert (scheduler(client)["name"], scheduler(client)["restarts"]) == (name, 0)
        assert states(client) == ["running"] * 4 + ["queued"] * 2
    assert gate.pids == pids
    gate.open()
    assert {job["state"] for job in work.await_all(client)} == {"completed"}
    assert "refused" not in flux.cli("dmesg").stdout


def test_a_grant_of_a_busy_core_is_refused_and_the_plugin_is_named(instance, plugin, gate):
    flux = instance("--sched", path := plugin(GREEDY), *nodes())
    client = flux.client()
    submit(client, gate.script, cc="1-2")
    wait_for(lambda: "core 0 of rank 0 is busy" in flux.stderr)
    assert row(client, 2)["reason"].startswith(f"refused what the scheduler {path} granted")
    assert states(client) == ["running", "queued"] and len(gate.await_tasks()) == 1
    gate.open()
    assert ended(client, 2) == ("completed", "")


def test_a_scheduler_whose_grants_cross_drains_is_not_blamed(instance, plugin):
    flux = instance("--sched", plugin(UNLUCKY), *nodes("n0", "0"))
    client = flux.client()
    assert ended(client, submit(client)) == ("completed", "")
    assert "refused what the scheduler" in flux.cli("dmesg").stdout
    assert flux.stderr == ""


def test_a_grant_of_a_drained_core_is_refused_and_the_plugin_is_named(instance, plugin):
    flux = instance("--sched", path := plugin(GREEDY), *nodes())
    flux.cli("resource", "drain", "0")
    client = flux.client()
    id_ = submit(client)
    wait_for(lambda: "rank 0: drained" in row(client, id_)["reason"])
    assert str(path) in row(client, id_)["reason"] and states(client) == ["queued"]
    flux.cli("sched", "use", "fcfs")
    flux.cli("resource", "undrain", "0")
    assert ended(client, id_) == ("completed", "")


def test_a_plugin_that_keeps_crashing_is_given_up_and_its_line_is_named(instance, plugin):
    flux = instance("--sched", path := plugin(CRASHING), *nodes())
    client = flux.client()
    id_ = submit(client)
    wait_for(lambda: scheduler(client)["state"] == "failed")
    blame = f"failed 5 times: {path}:7: ZeroDivisionError"
    assert blame in row(client, id_)["reason"]
    assert blame in error_line(flux.cli("run", "true", check=False))
    assert scheduler(client)["pid"] is None
    flux.cli("sched", "use", "fcfs")
    assert ended(client, id_) == ("completed", "")


def test_a_script_hears_that_the_scheduler_of_its_job_was_given_up(instance, plugin):
    flux = instance("--sched", plugin(CRASHING), *nodes())
    job = flux.spawn("run", "true")
    assert "failed 5 times" in job.stderr.readline()
    flux.cli("sched", "use", "fcfs")
    assert job.wait(30) == 0


def test_a_misspelled_hook_gets_a_warning_and_the_plugin_runs(instance, tmp_path):
    (path := tmp_path / "slip.py").write_text(
        "from fluxres.sched.fcfs import Fcfs\n"
        "class Slip(Fcfs):\n"
        "    def on_finish(self, job, outcome): pass\n"
        "    def on_timer(self): pass\n"
    )
    flux = instance("--sched", path, *nodes())
    flux.cli("run", "true")
    log = flux.cli("dmesg").stdout
    assert "slip.py:3: on_finish() is no hook: did you mean on_finished()" in log
    assert "on_timer" not in log


def test_a_plugin_that_no_longer_imports_is_not_restarted_again(instance, plugin):
    client = instance("--sched", plugin(GREEDY), *nodes()).client()
    pid = ready_pid(client)
    plugin("import no_such_module")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: scheduler(client)["state"] == "failed")
    assert scheduler(client)["restarts"] == 1
    with refused(errno.ENOSYS, "plugin.py:1: ModuleNotFoundError"):
        submit(client)


def test_a_dead_scheduler_is_replaced_though_its_child_lives(instance, plugin, tmp_path):
    client = instance("--sched", plugin(WITH_A_HELPER), *nodes()).client()
    os.kill(ready_pid(client), signal.SIGKILL)
    assert ended(client, submit(client)) == ("completed", "")
    wait_for(lambda: not is_alive(numbers(tmp_path / "plugin.py.pids")[0]))


def test_a_plugin_that_grants_more_than_was_asked_for_starts_nothing(instance, plugin):
    generous = GREEDY.replace("Shape(IdSet([0]))", "Shape(IdSet([0, 1]))")
    client = instance(*nodes(), "--sched", plugin(generous)).client()
    id_ = submit(client)
    wait_for(lambda: "more than the job asks for, 1 x (1 core)" in row(client, id_)["reason"])
    assert states(client) == ["queued"]
