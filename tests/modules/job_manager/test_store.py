"""The queue across crashes, restarts and a full disk."""

import contextlib
import errno
import resource
import sqlite3
from pathlib import Path

import pytest

from tests.errors import refused
from tests.instance import PATIENCE_S, error_line, fluxres, wait_for
from tests.modules.job_manager.work import (
    await_all,
    ended,
    jobspec,
    nodes,
    numbers,
    row,
    rows,
    states,
    submit,
)

LOST = "rank 0: its tasks did not survive a restart"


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


def test_a_checkpoint_stands_in_for_the_events_before_it(start, gate, tmp_path):
    flux = start()
    client = flux.client()
    submit(client, gate.script, cores=4)
    gate.await_tasks()
    submit(client, cc="1-5100")
    client.rpc("job-manager.cancel", {"ids": list(range(2, 5100))})
    last, before = submit(client), rows(client)
    crash(flux)
    with store(tmp_path) as db:
        assert db.execute("SELECT count(*) FROM events").fetchone() == (1,)
    after = await_all(start().client())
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
        verdict = client.rpc("job-manager.audit", {"keys": ["some.1.0"]})
        assert verdict == {"over": ["some.1.0"], "stored": False}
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
        ("train", None, "failed", LOST, 1),
        ("sh", 7, "queued", row(client, 5)["reason"], None),
        ("sh", 9, "canceled", "canceled by user 0", 1),
        ("late", None, "queued", row(client, 5)["reason"], None),
    ]
    assert (row(client, 4)["memory_bytes"], row(client, 4)["ngpus"]) == (2**31, 1)
    flux.cli("sched", "use", "fcfs")
    assert [ended(client, 5), ended(client, 7)] == [("failed", "exit status 7"), ("completed", "")]
    assert submit(client) == 8 and len(states(client)) == 8


def test_a_damaged_store_is_named_and_left_alone(tmp_path):
    with store(tmp_path) as db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
        db.executescript("DELETE FROM checkpoint")
        before = list(db.iterdump())
    result = fluxres("start", "--statedir", tmp_path / "state", "true", check=False)
    assert "jobs.sqlite" in error_line(result) and "is damaged" in result.stderr
    with store(tmp_path) as db:
        assert list(db.iterdump()) == before
