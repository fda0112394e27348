"""The same plugins on a real instance."""

import json
import os
import random

import pytest

from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import load
from tests.instance import error_line, wait_for
from tests.modules.job_manager import work
from tests.modules.job_manager.work import ended, nodes, row, scheduler, states, submit
from tests.shared import ROOT

RECORDING = """
from fluxres.sched.{0} import {1}

class Recording({1}):
    def __init__(self, log=""):
        self.log, self.patience_s = log, 0

    def schedule(self):
        super().schedule()
        running = {{id_: (str(held), held.memory_bytes) for id_, held in self.running.items()}}
        print([job.id for job in self.queue], running, file=open(self.log, "a"), flush=True)
"""

PATIENT = """
from fluxres.sched.fcfs import Fcfs

class Patient(Fcfs):
    def __init__(self, delay_s=3600.0, log=""):
        self.delay_s, self.log = delay_s, log

    def schedule(self):
        due = max((job.t_submit + self.delay_s for job in self.queue), default=0)
        self.wake_at(due) if due > self.now else super().schedule()

    def on_finished(self, job, outcome):
        facts = job.id, job.userid, job.cores, job.attributes["system"]["job"]["name"]
        print(*facts, outcome.result, file=open(self.log, "a"), flush=True)
"""


@pytest.fixture(scope="module")
def shared(module_instance):
    return module_instance("--size", 3, *nodes("n[0-2]", memory="8G"))


@pytest.fixture
def flux(shared):
    yield shared
    shared.client().rpc("job-manager.cancel", {"all": True})
    work.await_all(shared.client())
    shared.client().rpc("resource.undrain", {"targets": "0-2", "mode": "update"})


@pytest.fixture
def plugin(tmp_path):
    def write(source, name="plugin.py"):
        (tmp_path / name).write_text(source)
        return str(tmp_path / name)

    return write


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("name", ["easy", "backfill"])
def test_the_harness_and_an_instance_make_the_same_decisions(instance, plugin, tmp_path, name):
    path = plugin(RECORDING.format(name, name.title()))
    live, virtual = tmp_path / "live", tmp_path / "virtual"
    flux = instance("--size", 3, *nodes("n[0-2]", memory="8G"), "--sched", f"{path},log={live}")
    client, rng = flux.client(), random.Random(1)
    harness = Harness(load(f"{path},log={virtual}"), cluster(3, cores=4, memory="8G"))
    # A job that always waits makes every change end in a pass, which the test can wait for.
    flux.cli("resource", "drain", "2")
    harness.drain("2")
    assert submit(client, nodes=3, slots=3) == harness.submit(nodes=3)
    for _ in range(24):
        if len(harness.queued) > 3:
            harness.cancel(job := rng.choice(harness.running))
            client.rpc("job-manager.cancel", {"ids": [job]})
        else:
            slots, gigabytes = rng.choice([1, 1, 2, 3, 7]), rng.choice([1, 2])
            asks = {"slots": slots, "duration_s": 1000 * rng.randint(1, 9)}
            harness.submit(memory=f"{gigabytes}G", **asks)
            submit(client, "exec sleep 600", memory_bytes=gigabytes * 2**30, **asks)
        harness.advance(0.1)
        wait_for(lambda: lines(live)[-1:] == lines(virtual)[-1:])
    order = list(harness.starts)
    assert order != sorted(order), "no job was backfilled"
    assert [job["id"] for job in work.rows(client) if job["t_start"]] == sorted(order)


def test_timers_parameters_and_outcomes_also_of_jobs_from_before(flux, plugin, tmp_path, gate):
    client, log = flux.client(), tmp_path / "log"
    flux.cli("sched", "use", "fcfs")
    before = submit(client, gate.script, name="before", cores=2)
    gate.await_tasks()
    flux.cli("sched", "use", f"{plugin(PATIENT)},delay_s=300ms,log={log}")
    after = submit(client, "exit 3", name="after")
    assert ended(client, after)[0] == "failed"
    assert row(client, after)["t_start"] - row(client, after)["t_submit"] >= 0.3
    gate.open()
    wait_for(lambda: len(lines(log)) == 2)
    uid = os.getuid()
    assert lines(log) == [f"{after} {uid} 1 after failed", f"{before} {uid} 2 before completed"]


def test_a_preempted_job_runs_again(flux, gate):
    client = flux.client()
    flux.cli("sched", "use", ROOT / "examples" / "preempting.py")
    firm = submit(client, gate.script, cores=4)
    victim = submit(client, gate.script, slots=2, cores=4, requeue=1)
    gate.await_tasks(3)
    assert ended(client, submit(client, urgency=20)) == ("completed", "")
    gate.open()
    assert ended(client, victim) == ended(client, firm) == ("completed", "")
    assert (row(client, firm)["attempt"], row(client, victim)["attempt"]) == (1, 2)
    (first,) = client.rpc("job-manager.lookup", {"id": victim})["attempts"]
    assert first["reason"].startswith("preempted by the scheduler")


def test_the_config_gives_parameters_and_a_reload_changes_them(instance, plugin, tmp_path):
    path, site = plugin(PATIENT), tmp_path / "site.toml"
    site.write_text(text := f'[sched]\nname = "{path}"\nparams.log = "/dev/null"\n')
    flux = instance("--config", site, *nodes())
    job = submit(client := flux.client(), name="waits")
    site.write_text(text + "params.dealy_s = 0")
    assert "no parameter 'dealy_s'" in error_line(flux.cli("config", "reload", check=False))
    assert states(client) == ["queued"]
    site.write_text(text + "params.delay_s = 0")
    flux.cli("config", "reload")
    assert ended(client, job) == ("completed", "")


def test_a_plugin_that_hangs_is_named_by_its_line_and_replaced(instance, plugin):
    flux = instance(*nodes(), "--conf", "sched.timeout=2s", "--sched", "fcfs")
    client = flux.client()
    stuck = plugin("import threading\nthreading.Event().wait()", "stuck.py")
    pid, line = scheduler(client)["pid"], error_line(flux.cli("sched", "use", stuck, check=False))
    assert line.endswith(f"it hung for 2 s at {stuck}:2 while it was being imported")
    assert scheduler(client)["pid"] == pid

    # The regular expression holds the interpreter's lock all the while.
    spinning = plugin(
        "import re\nfrom fluxres.sched import Scheduler\nclass Spinning(Scheduler):\n"
        "    def schedule(self):\n        re.match('(a*)*b', 'a' * 99)\n"
    )
    flux.cli("sched", "use", spinning)
    assert ended(client, submit(client)) == ("completed", "")
    status = scheduler(client)
    assert (status["name"], status["state"]) == ("fcfs", "running")
    assert f"it hung for 2 s at {spinning}:5. fcfs runs in its place" in status["failure"]
    flux.cli("sched", "use", "easy")
    assert not scheduler(client)["failure"]


def test_an_instances_history_replays_and_is_written_as_swf(instance, tmp_path):
    flux = instance(*nodes(memory="8G"))
    client = flux.client()
    submit(client, cc="1-3", memory_bytes=6 * 2**30, duration_s=60)
    client.rpc("job-manager.cancel", {"ids": [submit(client, urgency=0)]})
    work.await_all(client)
    path = tmp_path / "past.swf.gz"
    result = flux.cli("sched", "replay", "--history", "--sched", "fcfs", "--json", "--swf", path)
    assert "left out 1 job: it ended without having run (first: job 4)" in result.stderr
    (here,) = json.loads(result.stdout)
    (larger,) = json.loads(
        flux.cli("sched", "replay", "--history", "--json", "--add-nodes", 2).stdout
    )
    assert (here["jobs"], here["max_wait_s"] > 0, larger["max_wait_s"]) == (3, True, 0)
    assert flux.cli("sched", "replay", path).stdout.startswith("3 jobs on 1 Nodes, 4 Cores")
