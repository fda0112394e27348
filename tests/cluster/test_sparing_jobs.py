"""A command that would harm jobs as a side effect refuses, names them, and has a flag to go on."""

import json
import signal

import pytest

from tests.cluster.system import await_up, on
from tests.config.files import r_of
from tests.instance import PATIENCE_S, error_line, wait_for
from tests.modules.job_manager.work import ended, nodes, row, scheduler, states, submit
from tests.modules.resource.queries import order, status
from tests.processes import is_alive
from tests.shared import needs_flux


def config(hosts="n[0-2]", cores="0-1", more="pools.lic.size = 0"):
    return f'{more}\n[[resource.config]]\nhosts = "{hosts}"\ncores = "{cores}"\n'


def r_text(hosts, ranks, cores="0-1"):
    return json.dumps(r_of(ranks, hosts, core=cores))


@pytest.fixture
def busy(instance, gate, tmp_path):
    """Job 1 runs on both cores of n1. Job 2 waits for n2, which is drained."""
    (tmp_path / "site.toml").write_text(config())
    running = instance("--simulate", "--config", tmp_path / "site.toml")
    order(client := running.client(), "drain", "n2")
    submit(client, gate.script, cores=2, **on(1))
    submit(client, **on(2))
    gate.await_tasks()
    return running


def test_each_refusal_names_the_hosts_and_the_jobs_and_changes_nothing(busy, tmp_path):
    client = busy.client()
    busy.cli("submit", "--pool", "lic", "true")
    before = client.rpc("resource.summary")
    ends = "would remove n1, and end job 1 on n1. Use 'fluxres resource drain --wait' first"
    strands = "would remove n2, and fail queued job 2, which could never run. Use --force"
    shrinks = "would take away cores, GPUs or memory held by job 1 on n1"
    for command, text, said in [
        ("resource remove n1", "", ends),
        ("resource remove n2", "", strands),
        ("resource reload -", r_text("n[0,2]", "0-1"), ends),
        ("resource reload --shrink -", r_text("n[0,2]", "0-1"), ends),
        ("resource reload --dry-run -", r_text("n[0,2]", "0-1"), ends),
        ("resource reload --shrink -", r_text("n[0-1]", "0-1"), strands),
        ("resource reload -", r_text("n[0-2]", "0-2", "0"), shrinks),
        ("resource reload -", r_text("n[1-2]", "0-1"), "would remove n0. Add the missing hosts"),
        ("config reload", config("n[0,2]"), ends),
        ("config reload", config("n[0-1]"), strands),
        ("config reload", config(cores="0"), shrinks),
        ("config reload", config(more=""), "would fail queued job 3"),
        ("module reload exec", "", "unloading exec would end job 1 on n0"),
        ("module remove exec", "", "unloading exec would end job 1 on n0"),
    ]:
        if command == "config reload":
            (tmp_path / "site.toml").write_text(text)
        assert said in error_line(busy.cli(*command.split(), input=text, check=False)), command
    assert client.rpc("resource.summary") == before
    assert states(client) == ["running", "queued", "queued"]


def test_a_forced_dry_run_tells_the_harm_and_the_real_run_does_it(busy):
    client, text = busy.client(), r_text("n0,n3", "0-1")
    changes = [
        "  added: n3",
        "  removed: n[1-2]",
        "  running jobs that fail: 1",
        "  queued jobs that fail: 2",
    ]
    said = busy.cli("resource", "reload", "--force", "--dry-run", "-", input=text).stdout
    assert said.splitlines() == ["would apply", *changes]
    said = busy.cli("resource", "remove", "--dry-run", "n2").stdout
    assert "queued jobs that would fail: 2" in said
    assert (status(client)["removed"], states(client)) == ("", ["running", "queued"])
    said = busy.cli("resource", "reload", "--force", "-", input=text).stdout
    assert said.splitlines() == ["applied", *changes]
    assert ended(client, 1) == ("failed", "rank 1 (n1) was removed")
    assert "it can never run" in ended(client, 2)[1]


def test_what_harms_no_job_needs_no_force(busy, gate):
    busy.cli("resource", "reload", "--shrink", "-", input=r_text("n[1-2]", "0-1", "0-3"))
    assert status(client := busy.client())["removed"] == "0"
    gate.open()
    assert ended(client, 1) == ("completed", "")
    busy.cli("module", "reload", "exec")


def test_without_the_job_service_nobody_can_tell_so_it_refuses(busy):
    busy.cli("module", "remove", "jobs")
    said = error_line(busy.cli("resource", "remove", "n1", check=False))
    assert "cannot tell which jobs run" in said
    busy.cli("resource", "remove", "--force", "n0")
    assert status(busy.client())["removed"] == "0"


@needs_flux
def test_stock_flux_is_refused_a_busy_host_but_drops_an_idle_one(busy, tmp_path):
    (path := tmp_path / "R").write_text(r_text("n[0,2]", "0-1"))
    result = busy.flux("resource", "reload", path, check=False)
    assert result.returncode == 1 and "end job 1 on n1" in result.stderr
    path.write_text(r_text("n[1-2]", "0-1"))
    busy.flux("resource", "reload", path)
    assert (status(busy.client())["removed"], states(busy.client())[0]) == ("0", "running")


def test_a_grant_that_crosses_a_removal_starts_no_job_on_the_removed_node(instance):
    running = instance("--simulate", "--sched", "fcfs", *nodes("n[0-1]", "0"))
    admin, client = running.client(), running.client()
    wait_for(lambda: scheduler(client)["state"] == "running")
    with admin.stream("job-manager.impact", {"lost": "0"}) as check:
        assert not any(check.next(PATIENCE_S).values())
        job = submit(client)
        running.cli("resource", "remove", "n0")
        assert states(client) == ["queued"]
    assert (ended(client, job), row(client, job)["nodelist"]) == (("completed", ""), "n1")


def test_a_system_instance_is_not_shut_down_nor_a_paused_broker_replaced_under_jobs(system, gate):
    site = system(2).boot()
    job = submit(admin := site.client(), gate.script, **on(1))
    [task] = gate.await_tasks()
    said = error_line(site.cli("shutdown", rank=1, check=False))
    assert "the shutdown would end job 1 on n1" in said
    site.brokers[1].send(signal.SIGSTOP)
    words = ["join", "--config", site.config, "--host", "n1"]
    assert "the broker of n1 would end job 1 on n1" in error_line(site.spawn(*words).ended())
    assert is_alive(task) and states(admin) == ["running"]
    site.spawn(*words, "--force").serving()
    assert ended(admin, job)[0] == "failed"
    await_up(admin, "0-1")
    site.cli("shutdown")
