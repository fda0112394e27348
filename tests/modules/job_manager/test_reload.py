"""Jobs while the modules that serve them are reloaded."""

import base64

from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import (
    await_all,
    ended,
    event_names,
    jobspec,
    nodes,
    row,
    spawn,
    states,
    submit,
)
from tests.processes import is_alive


def test_running_and_queued_jobs_go_on(instance, gate, tmp_path):
    flux = instance("--size", 2, *nodes("n[0-1]", "0"))
    client, script = flux.client(), f"echo before; {gate.script}; echo after; exit 3"
    submit(client, script, cc="1-3", cwd=tmp_path, output="out.{id}")
    pids = gate.await_tasks(2)
    wait_for(lambda: all((tmp_path / f"out.{n}").read_text() for n in (1, 2)))
    flux.cli("module", "reload", "jobs")
    assert states(client) == ["running", "running", "queued"] and all(map(is_alive, pids))
    gate.open()
    assert [job["status"] for job in await_all(client)] == [3, 3, 3]
    assert {(tmp_path / f"out.{n}").read_text() for n in (1, 2, 3)} == {"before\nafter\n"}
    assert len(gate.pids) == 3


def test_a_job_that_ends_while_the_module_is_away_keeps_its_status(instance, gate):
    flux = instance(*nodes())
    id_ = submit(flux.client(), f"{gate.script}; exit 7")
    (pid,) = gate.await_tasks()
    flux.cli("module", "remove", "jobs")
    gate.open()
    wait_for(lambda: not is_alive(pid))
    flux.cli("module", "load", "jobs")
    assert ended(flux.client(), id_) == ("failed", "exit status 7")
    assert gate.pids == [pid]


def test_run_keeps_its_input_and_output(instance):
    flux = instance(*nodes())
    with spawn(flux, "run", "cat", bufsize=0) as job:
        job.stdin.write(b"before\n")
        assert job.stdout.readline() == b"before\n"
        flux.cli("module", "remove", "jobs")
        job.stdin.write(b"meanwhile\n")
        flux.cli("module", "load", "jobs")
        assert job.communicate(b"after\n", PATIENCE_S) == (b"meanwhile\nafter\n", b"")
        assert job.returncode == 0


def test_a_reload_of_the_resource_module_harms_no_job(instance, gate):
    flux = instance(*nodes(cores="0"))
    submit(flux.client(), gate.script, cc="1-2")
    gate.await_tasks()
    flux.cli("module", "reload", "resource")
    gate.open()
    assert [job["state"] for job in await_all(flux.client())] == ["completed"] * 2


def test_a_forced_reload_of_exec_fails_the_jobs_on_that_rank(instance, gate):
    flux = instance(*nodes())
    client = flux.client()
    id_ = submit(client, gate.script)
    (pid,) = gate.await_tasks()
    flux.cli("module", "reload", "--force", "exec")
    assert ended(client, id_) == ("failed", "rank 0: its exec module was stopped")
    assert not is_alive(pid) and row(client, id_)["status"] == 143
    assert ended(client, submit(client)) == ("completed", "")


def test_input_through_rank_0_goes_on_from_where_it_was(instance, tmp_path):
    flux = instance(*nodes())
    client, spec = flux.client(), jobspec("cat", cwd=tmp_path, output="out")
    id_ = client.rpc("job-manager.submit", {"jobspec": spec, "keep": True})["id"]
    for number, data in [(1, b"one "), (2, b"two "), (2, b"two "), (3, b"three"), (4, b"")]:
        wait_for(lambda: "start" in event_names(client, id_))
        piece = {"id": id_, "data": base64.b64encode(data).decode(), "number": number}
        client.rpc("job-manager.stdin", piece)
        flux.cli("module", "reload", "jobs")
    assert ended(client, id_) == ("completed", "")
    assert (tmp_path / "out").read_text() == "one two three"
