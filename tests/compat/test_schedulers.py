"""Flux's own schedulers. An uninstalled Fluxion is found through FLUX_MODULE_PATH_PREPEND."""

import errno
import os
import signal
from pathlib import Path

import pytest

from fluxres.model.errors import InputError
from fluxres.model.graph import write_jgf
from fluxres.sched import stock
from fluxres.sched.harness import cluster
from tests.errors import refused
from tests.instance import error_line, fluxres, wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, row, scheduler, states, submit
from tests.shared import CORPUS, needs_corpus, needs_flux

TWO_NODES = "--size", 2, "--hosts", "n[0-1]", *nodes("n[0-1]", "0-1", gpus="0", memory="4G")
UNCHECKED = "--conf", "resource.noverify=true"
PATHS = {key: value for key, value in os.environ.items() if key.startswith("FLUX_MODULE_PATH")}


@pytest.fixture(scope="module", params=["flux:sched-simple", "flux:fluxion"])
def name(request):
    try:
        stock.find(request.param)
    except InputError as error:
        pytest.skip(f"{request.param} is not here: {error}")
    return request.param


@pytest.fixture(scope="module")
def site(module_instance, name):
    return module_instance(*TWO_NODES, *UNCHECKED, "--sched", name, env=PATHS)


@pytest.fixture
def client(site):
    """Its jobs end with the test, and no grant may have been refused."""
    client = site.client()
    yield client
    client.rpc("job-manager.cancel", {"all": True})
    await_all(client)
    assert not complaints(client)


def complaints(client):
    lines = [entry["message"] for entry in client.stream("broker.dmesg")]
    return [line for line in lines if "refused what" in line or "fatal exception" in line]


def modules_of(client):
    pid = scheduler(client)["pid"]
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_more_jobs_than_cores_all_run(client, name):
    first = submit(client, cc="1-12")
    assert {ended(client, first + n) for n in range(12)} == {("completed", "")}
    assert (scheduler(client)["name"], scheduler(client)["state"]) == (name, "running")


@pytest.mark.parametrize(
    ("demand", "cores", "gpus"),
    [({"slots": 2, "gpus": 1}, 2, 2), ({"slots": 2, "nodes": 2, "exclusive": True}, 4, 2)],
    ids=["gpus", "whole nodes"],
)
def test_a_job_gets_what_it_asks_for(client, demand, cores, gpus):
    id_ = submit(client, duration_s=600, **demand)
    assert ended(client, id_) == ("completed", "")
    assert [row(client, id_)[key] for key in ("ranks", "ncores", "ngpus")] == ["0-1", cores, gpus]


def test_a_constraint_is_honoured(site, client):
    site.cli("run", "--requires", "host:n1", "true")
    assert await_all(client)[-1]["nodelist"] == "n1"


def test_a_command_that_is_not_utf_8_runs(client):
    assert ended(client, submit(client, ": \udcff")) == ("completed", "")


def test_a_drained_rank_gets_no_job_until_it_is_undrained(site, client, gate):
    site.cli("resource", "drain", "n0")
    first = submit(client, gate.script, cores=2, cc="1-2")
    gate.await_tasks(1)
    assert (row(client, first)["ranks"], row(client, first + 1)["state"]) == ("1", "queued")
    site.cli("resource", "undrain", "n0")
    gate.await_tasks(2)
    assert row(client, first + 1)["ranks"] == "0"


def test_a_queued_job_is_canceled_and_the_next_one_runs(client, gate):
    first = submit(client, gate.script, slots=4, cc="1-3")
    gate.await_tasks(4)
    client.rpc("job-manager.cancel", {"ids": [first + 1]})
    gate.open()
    assert [ended(client, first + n)[0] for n in range(3)] == ["completed", "canceled", "completed"]


def test_a_killed_scheduler_comes_back_and_knows_the_running_jobs(client, gate):
    first = submit(client, gate.script, cores=2)
    submit(client, gate.script, duration_s=600)
    gate.await_tasks(2)
    restarts = scheduler(client)["restarts"]
    os.kill(modules_of(client)[0], signal.SIGKILL)
    wait_for(lambda: scheduler(client)["restarts"] > restarts)
    assert ended(client, submit(client)) == ("completed", "")  # On the one free core.
    last = submit(client, slots=4)
    assert states(client)[-4:] == ["running", "running", "completed", "queued"]
    gate.open()
    assert {ended(client, id_) for id_ in (first, first + 1, last)} == {("completed", "")}
    assert scheduler(client)["restarts"] == restarts + 1


def test_it_takes_over_the_running_jobs_of_a_shipped_scheduler(site, client, name, gate):
    site.cli("sched", "use", "backfill")
    first = submit(client, gate.script, slots=3, memory_bytes=2**20)
    gate.await_tasks(3)
    site.cli("sched", "use", name)
    assert ended(client, submit(client)) == ("completed", "")
    gate.open()
    assert {ended(client, id_) for id_ in (first, submit(client, slots=4))} == {("completed", "")}
    assert scheduler(client)["restarts"] == 0


def test_it_takes_over_running_jobs_in_a_graph_with_sockets(instance, name, gate, tmp_path):
    (path := tmp_path / "graph.json").write_text("".join(write_jgf(cluster(2, cores=4, sockets=2))))
    site = instance("--simulate", "--conf", f"resource.jgf={path}", env=PATHS)
    client = site.client()
    submit(client, gate.script, cores=3, cc="1-2")
    gate.await_tasks(2)
    site.cli("sched", "use", name)
    assert ended(client, submit(client, slots=2)) == ("completed", "")
    last = submit(client, slots=8)
    gate.open()
    assert ended(client, last) == ("completed", "")
    assert not complaints(client)


@needs_corpus
def test_it_runs_a_job_in_a_graph_with_power(instance, name):
    path = CORPUS / "jgf" / "power.json"
    site = instance("--simulate", "--conf", f"resource.jgf={path}", "--sched", name, env=PATHS)
    client = site.client()
    assert ended(client, submit(client)) == ("completed", "")


def test_it_starts_again_to_learn_of_a_node_that_joins(instance, name):
    site = instance("--sched", name, env=PATHS)
    client = site.client()
    assert ended(client, submit(client)) == ("completed", "")
    site.spawn("join", "--host", "late")
    wait_for(lambda: scheduler(client)["restarts"])
    assert ended(client, submit(client, slots=2, nodes=2)) == ("completed", "")


def test_jobs_go_to_the_default_queue_of_a_flux_config(instance, name):
    queues = "--conf", "queues.batch={}", "--conf", "policy.jobspec.defaults.system.queue=batch"
    client = instance("--simulate", *nodes(), *queues, "--sched", name, env=PATHS).client()
    assert ended(client, submit(client)) == ("completed", "")


def test_a_job_that_asks_for_memory_fails_and_says_why(client, name):
    state, reason = ended(client, submit(client, memory_bytes=2**20))
    assert state == "failed"
    assert reason.startswith(f"the scheduler {name} denied it: it does not count memory")


def test_the_kvs_holds_nothing_else(client):
    wait_for(lambda: scheduler(client)["state"] == "running")
    with refused(errno.ENOTSUP, "only for a scheduler's R"):
        client.rpc("kvs.commit", {"ops": [{"key": "mine"}]})
    with refused(errno.ENOENT, "job 65536 "):
        client.rpc("kvs.lookup", {"key": "job.0000.0000.0001.0000.R"})
    with refused(errno.EPROTO, "key"):
        client.rpc("kvs.lookup", {})
    with refused(errno.ENOSYS, "no method"):
        client.rpc("kvs.getroot", {})


@needs_flux
def test_a_module_that_flux_lacks_is_named():
    result = fluxres("start", "--sched", "flux:nosuch", "true", check=False)
    assert "Flux has no module 'nosuch'" in error_line(result)


def test_without_flux_the_start_says_so(tmp_path):
    arguments = "start", "--sched", "flux:sched-simple", "/bin/true"
    result = fluxres(*arguments, check=False, env={"PATH": str(tmp_path)})
    assert "'flux' is not on the instance's PATH" in error_line(result)
