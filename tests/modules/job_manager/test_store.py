"""The queue across crashes, restarts and a full disk."""

import contextlib
import errno
import os
import resource
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.errors import refused
from tests.instance import PATIENCE_S, error_line, fluxres, wait_for
from tests.modules.job_manager.work import (
    await_all,
    ended,
    event_names,
    jobspec,
    nodes,
    row,
    rows,
    states,
    submit,
)
from tests.processes import numbers
from tests.shared import ROOT

LOST = "rank 0: its tasks did not survive a restart of the broker"


@pytest.fixture
def start(instance, tmp_path):
    return lambda *flags: instance("--statedir", tmp_path / "state", *(flags or nodes()))


def crash(flux):
    flux.kill(0)
    flux.process.wait(PATIENCE_S)


def store(tmp_path):
    (tmp_path / "state").mkdir(exist_ok=True)
    return contextlib.closing(sqlite3.connect(tmp_path / "state" / "jobs.sqlite"))


@contextlib.contextmanager
def full_disk(flux):
    before = resource.prlimit(flux.pid(0), resource.RLIMIT_FSIZE)
    resource.prlimit(flux.pid(0), resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(flux.pid(0), resource.RLIMIT_FSIZE, before)


def test_crashes_under_load_lose_no_job_and_run_none_twice(start, tmp_path):
    ran = tmp_path / "ran"
    for batch in range(4):
        flux = start()
        first = submit(flux.client(), f"echo $FLUXRES_JOB_ID >>{ran}", cc="1-50")
        assert first == 50 * batch + 1
        wait_for(lambda least=25 * batch: len(numbers(ran)) >= least)
        crash(flux)
    jobs = await_all(start().client())
    assert [job["id"] for job in jobs] == list(range(1, 201))
    assert {(job["state"], job["reason"]) for job in jobs} <= {("completed", ""), ("failed", LOST)}
    completed = {job["id"] for job in jobs if job["state"] == "completed"}
    assert len(completed) >= 200 - 4 * 4
    assert completed <= set(numbers(ran)) and len(set(numbers(ran))) == len(numbers(ran))


def test_a_shutdown_fails_running_jobs_and_keeps_queued_ones(start, gate):
    flux = start()
    submit(flux.client(), gate.script, cc="1-2", cores=4)
    gate.await_tasks()
    flux.stop()
    gate.open()
    client = start().client()
    assert [ended(client, 1), ended(client, 2)] == [("failed", LOST), ("completed", "")]
    assert len(gate.pids) == 2


def test_a_queued_job_does_not_start_after_its_command_went_with_the_instance(start, gate):
    flux = start()
    submit(flux.client(), gate.script, cores=4)
    gate.await_tasks()
    flux.client().rpc("job-manager.submit", {"jobspec": jobspec(gate.script), "mode": "attached"})
    crash(flux)
    assert ended(start().client(), 2) == ("canceled", "the command that waited for it is gone")
    assert len(gate.pids) == 1


def test_jobs_fail_that_need_a_rank_which_left_across_the_restart(start, gate):
    flux = start("--size", 2, *nodes("n[0-1]", "0"))
    submit(flux.client(), gate.script, cc="1-2", slots=2)
    gate.await_tasks(2)
    crash(flux)
    client = start(*nodes("n0", "0")).client()
    assert ended(client, 1) == ("failed", "ranks 0-1 (n[0-1]): the hosts have changed")
    assert ended(client, 2) == ("failed", "it can never run: it needs 2 cores, and there is 1 core")


def test_a_restart_from_a_checkpoint_keeps_every_job_and_eventlog(start, gate):
    flux = start()
    client = flux.client()
    submit(client, gate.script, cores=4)
    gate.await_tasks()
    submit(client, cc="1-5100")
    client.rpc("job-manager.cancel", {"ids": list(range(2, 5100))})
    last, before = submit(client), rows(client)
    crash(flux)
    after = await_all(client := start().client())
    assert event_names(client, 2) == [
        "submit",
        "validate",
        "depend",
        "priority",
        "exception",
        "clean",
    ]
    assert after[1:-3] == before[1:-3] and after[-1]["id"] == last
    assert [job["reason"] for job in after[:1] + after[-3:]] == [LOST, "", "", ""]


def test_a_full_disk_refuses_new_jobs_and_holds_back_starts(start, gate):
    flux = start()
    client = flux.client()
    submit(client, gate.script, cc="1-2", cores=4)
    gate.await_tasks()
    with full_disk(flux):
        with refused(errno.EIO, "nothing was submitted: cannot write to .*jobs.sqlite"):
            submit(client)
        gate.open()
        assert ended(client, 1) == ("completed", "")
        wait_for(lambda: row(client, 2)["reason"].startswith("waits for the store"))
        assert len(gate.pids) == 1
    assert ended(client, 2) == ("completed", "")
    assert submit(client) == 3


def test_a_job_that_ended_on_a_full_disk_is_not_run_again(start, gate):
    flux = start()
    client = flux.client()
    submit(client, gate.script)
    gate.await_tasks()
    with full_disk(flux):
        gate.open()
        ended(client, 1)
        flux.cli("module", "remove", "jobs")
    flux.cli("module", "load", "jobs")
    assert ended(client, 1) == ("completed", "") and len(gate.pids) == 1


def test_a_store_of_format_1_opens_whole(start, tmp_path):
    with store(tmp_path) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
    flux = start("--sched", "none", *nodes(memory="8G", gpus="0"))
    client = flux.client()
    ended(client, 4)
    assert [(r["name"], r["cc"], r["state"], r["reason"], r["status"]) for r in rows(client)] == [
        ("true", None, "completed", "", 0),
        ("sh", None, "failed", "exit status 3", 3),
        ("sleep", None, "timeout", "its time limit of 100ms ran out", 143),
        ("train", None, "failed", LOST, 137),
        ("sh", 7, "queued", row(client, 5)["reason"], None),
        ("sh", 9, "canceled", "canceled by user 0", 1),
        ("late", None, "queued", row(client, 5)["reason"], None),
    ]
    assert (row(client, 4)["memory_bytes"], row(client, 4)["ngpus"]) == (2**31, 1)
    flux.cli("sched", "use", "fcfs")
    assert [ended(client, 5), ended(client, 7)] == [("failed", "exit status 7"), ("completed", "")]
    assert submit(client) == 8 and len(states(client)) == 8


def test_a_store_of_format_2_opens_whole(start, tmp_path):
    with store(tmp_path) as db:
        db.executescript((ROOT / "tests/store/format-2/jobs.sql").read_text())
    client = start("--sched", "none", *nodes()).client()
    assert [(r["id"], r["state"], r["status"], r["nodelist"]) for r in rows(client)] == [
        (1, "completed", 0, "n0"),
        (2, "failed", 3, "n0"),
        (3, "queued", None, ""),
    ]
    assert event_names(client, 2) == [
        *("submit", "validate", "depend", "priority", "alloc", "start"),
        *("finish", "release", "free", "clean"),
    ]
    details = client.rpc("job-manager.lookup", {"id": 3, "environment": True})
    assert details["jobspec"]["attributes"]["system"]["environment"]["TOKEN"]
    assert submit(client) == 4


def test_after_a_restore_no_job_runs_again_and_no_id_repeats(start, gate, tmp_path):
    flux, backup = start(), tmp_path / "backup"
    submit(flux.client(), gate.script, cc="1-2", cores=4)
    gate.await_tasks()
    flux.cli("store", "backup", backup)
    gate.open()
    newest = submit(flux.client())
    await_all(flux.client())
    flux.stop()
    shutil.rmtree(tmp_path / "state")
    shutil.copytree(backup, tmp_path / "state")
    flux = start()
    client = flux.client()
    assert ended(client, 1) == ("failed", "the store was restored while it ran")
    later = submit(client)
    assert later > newest and ended(client, later) == ("completed", "")
    assert "the store was restored" in row(client, 2)["reason"] and len(gate.pids) == 2
    assert "1 running job failed, and 1 queued job may have run" in flux.stderr
    client.rpc("job-manager.urgency", {"id": 2, "urgency": 16})
    assert ended(client, 2) == ("completed", "")


def test_equal_environments_are_stored_once(start, tmp_path):
    flux = start("--sched", "none", *nodes())
    client, environment = flux.client(), {"LARGE": os.urandom(50_000).hex()}
    for number in range(50):
        submit(client, f"echo {number}", environment=environment)
    flux.stop()
    assert sum(file.stat().st_size for file in (tmp_path / "state").glob("jobs.*")) < 500_000


def test_the_jobs_that_ended_first_are_dropped_beyond_the_limit(start):
    flux = start("--sched", "none", "--conf", "job-manager.inactive-num-limit=2", *nodes())
    client = flux.client()
    submit(client, cc="1-5")
    for id_ in (4, 1, 2, 3):
        client.rpc("job-manager.cancel", {"ids": [id_]})
    wait_for(lambda: [job["id"] for job in rows(client)] == [2, 3, 5])
    with refused(errno.ENOENT, "no job 1, or it ended too long ago"):
        event_names(client, 1)


def test_what_an_admin_set_on_the_queue_survives_a_restart(start):
    flux = start()
    client = flux.client()
    client.rpc("job-manager.queue-start", {"start": False, "reason": "upgrade"})
    submit(client)
    submit(client, after=["afterok:1"])
    client.rpc("job-manager.queue-enable", {"enable": False, "reason": "full"})
    crash(flux)
    client = start().client()
    with refused(errno.EINVAL, "disabled: full"):
        submit(client)
    assert "upgrade" in row(client, 1)["reason"]
    client.rpc("job-manager.queue-start", {"start": True})
    assert ended(client, 2) == ("completed", "")


def test_a_damaged_store_is_named_and_left_alone(tmp_path):
    with store(tmp_path) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
        db.executescript("DELETE FROM checkpoint")
        before = list(db.iterdump())
    result = fluxres("start", "--statedir", tmp_path / "state", "true", check=False)
    assert "jobs.sqlite" in error_line(result) and "is damaged" in result.stderr
    with store(tmp_path) as db:
        assert list(db.iterdump()) == before
