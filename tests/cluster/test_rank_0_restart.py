"""Rank 0 of a system instance dies, and starts again on its state folder."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fluxres.client import Client, resuming
from fluxres.client.jobs.connection import JobClient
from tests.cluster.system import await_up, departures, on
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import await_all, ended, row, submit
from tests.modules.resource.queries import contexts, events, order
from tests.processes import is_alive, numbers

DEATHS = pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])


@DEATHS
def test_nothing_acknowledged_under_load_is_lost_or_runs_twice(system, death):
    site = system(4, 'resource.exclude = "n0"', fanout=2)
    site.start(0, 1, 2, 3)
    await_up(site.client(3), "1-3")
    ran, jobs, drains = site.folder / "ran", {}, []

    def load():
        with Client(site.uri_of(3)) as client, contextlib.suppress(OSError):
            for turn in range(100_000):
                jobs[turn] = submit(client, f"echo {turn} >>{ran}")
                order(client, "drain", "2", str(turn), mode="overwrite")
                drains.append(str(turn))

    (loader := threading.Thread(target=load)).start()
    wait_for(lambda: len(numbers(ran)) >= 20)
    site.brokers[0].kill(death)
    loader.join()
    site.start(0)
    admin = site.client()
    states = {job["id"]: (job["state"], job["reason"]) for job in await_all(admin)}
    assert {states[id_] for id_ in jobs.values()} == {("completed", "")}
    assert len(numbers(ran)) == len(set(numbers(ran))) == len(states)
    assert [drain["reason"] for drain in contexts(admin, "drain")][: len(drains)] == drains
    await_up(admin, "1,3")
    assert departures(admin) == []


@DEATHS
def test_jobs_and_streams_outlive_it(system, gate, death):
    site = system(3, fanout=1, cores="0").boot()
    admin = site.client()
    here = submit(admin, gate.script, **on(0))
    there = submit(admin, f"{gate.script}; exit 7", **on(1))
    queued = submit(admin, "exit 5", **on(1))
    script = f"echo before; {gate.script}; echo after; exit 3"
    run = site.spawn("run", "--requires", "host:n2", "sh", "-c", script, rank=2)
    eventlog = site.spawn("resource", "eventlog", "--follow", "--json", rank=2)
    tasks = gate.await_tasks(3)
    wait_for(lambda: run.stdout and eventlog.stdout)

    site.brokers[0].kill(death)
    gate.open()
    wait_for(lambda: not any(map(is_alive, tasks)))
    site.start(0)
    admin = site.client()
    assert (run.ended().returncode, run.stdout) == (3, "before\nafter\n")
    await_all(admin)
    assert [row(admin, id_)["status"] for id_ in (there, queued)] == [7, 5]
    assert ended(admin, here) == ("completed", "")
    await_up(admin, "0-2")
    wait_for(lambda: eventlog.lines() == events(admin))
    assert len(gate.pids) == 3


@DEATHS
def test_commands_on_its_own_node_go_on_waiting_for_their_jobs(system, gate, death):
    site = system(2).boot()
    job = ["--requires", "host:n1", "sh", "-c", f"{gate.script}; echo after; exit 3"]
    run, waiter = site.spawn("run", *job), site.spawn("submit", "--wait", *job)
    gate.await_tasks(2)
    site.brokers[0].kill(death)
    site.start(0)
    gate.open()
    assert (run.ended().returncode, run.stdout, waiter.ended().returncode) == (3, "after\n", 3)


def test_a_client_waits_for_its_broker_as_long_as_the_jobs_do(system, gate, monkeypatch):
    monkeypatch.setattr("fluxres.client.reconnect.GIVE_UP_S", 0.0)
    site = system(2, 'exec.reattach-timeout = "1h"').boot()
    job = submit(site.client(), gate.script, **on(1))
    gate.await_tasks()
    with JobClient(site.uri_of(0)) as client, ThreadPoolExecutor() as threads:
        assert client.restart_s == client.give_up_s == 3600
        site.brokers[0].kill()
        waiting = threads.submit(lambda: next(client.ended([job])))
        site.start(0)
        gate.open()
        assert waiting.result(PATIENCE_S)["state"] == "completed"


def test_a_batch_job_outlives_it_with_the_nodes_that_it_has_kept(system, gate):
    site = system(3).boot()
    script = f"fluxres shrink n2 && {gate.script}; fluxres run -N2 echo on; fluxres grow -N1"
    site.cli("batch", "-N3", "--output", "out", "--wrap", script)
    gate.await_tasks()
    site.brokers[0].kill()
    site.start(0)
    assert row(site.client(), 1)["nodelist"] == "n[0-1]"
    assert site.cli("run", "-N1", "fluxres", "getattr", "rank").stdout == "2\n"
    gate.open()
    site.cli("job", "wait", 1)
    assert (site.folder / "out").read_text() == "on\non\nn2\n"


def test_after_a_shutdown_no_command_waits_for_it(system, gate):
    site = system(2).boot()
    run = site.spawn("run", "--requires", "host:n1", "sh", "-c", f"echo up; {gate.script}")
    wait_for(lambda: run.stdout)  # Only a command that follows its job can be told.
    site.cli("shutdown", "--force")
    assert run.ended().returncode and "closed the connection" not in run.stderr


def test_on_an_empty_state_folder_it_ends_old_tasks_and_streams_start_over(system, gate):
    site = system(2).boot()
    submit(site.client(), gate.script, **on(1))
    [task] = gate.await_tasks()
    order(site.client(), "drain", "0")
    monitor = resuming(site.client(1), "resource.monitor", timeout_s=PATIENCE_S)
    first = next(monitor)
    site.brokers[0].kill()
    site.launch(0, "--statedir", "empty").serving()
    await_up(site.client(), "0-1")
    assert not is_alive(task)
    second = next(monitor)
    assert second["snapshot"] and second["epoch"] != first["epoch"]


@DEATHS
def test_a_stream_on_rank_0_itself_goes_on_where_it_broke(system, death):
    site = system(2).boot()
    monitor = resuming(site.client(), "resource.monitor", timeout_s=PATIENCE_S)
    assert next(monitor)["up"] == "0-1"
    site.brokers[0].kill(death)
    site.start(0)
    order(site.client(), "drain", "0")
    assert any("drained" in response["why"] for response in monitor)
