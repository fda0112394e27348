import os
import re
import subprocess

import pytest

from fluxres.model import decode_r
from fluxres.model.fairshare import usage_of
from fluxres.modules.job_manager.events import Allocation, CountUsage
from fluxres.modules.job_manager.job import Attempt
from fluxres.process.users import user_name
from tests.instance import environment, error_line, wait_for
from tests.modules.job_manager.work import (
    await_all,
    ended,
    event_names,
    jobspec,
    nodes,
    row,
    submit,
)
from tests.shared import needs_flux

G = 2**30
CONFIG = """
resource.config = [
    {hosts = "n[0-3]", cores = "0-3", memory = "16G"},
    {hosts = "n0", properties = ["debug"]},
    {hosts = "n3", gpus = "0-1", properties = ["gpu"]},
]
policy.jobspec.defaults.system = {queue = "batch", duration = "1h", memory-per-core = "1G"}
policy.limits = {duration = "4h", user.max-active-jobs = 40}
policy.keep-nodes.gpu.min-gpus = 1

[queues]
batch = {requires = ["^debug"], policy.limits.job-size.max.nnodes = 2}
long = {parent = "batch", policy.limits = {duration = "0", job-size.min.ncores = 2}}
debug = {requires = ["debug"], policy.limits.user.max-running-jobs = 2}
big.policy.jobspec.defaults.system.memory-per-core = "5G"
one.policy.limits.user = {max-active-jobs = 1, max-cores = 1}
staff.policy.access = {allow-user = ["4242"], allow-group = ["no-such-group"]}

[accounts]
main.groups = ["GID"]
small = {groups = ["GID"], limits.max-cores = 3}
heavy.groups = ["GID"]
light.groups = ["GID"]
other.users = ["4242"]
""".replace("GID", str(os.getgid()))


@pytest.fixture(scope="module")
def site(module_instance, tmp_path_factory):
    (config := tmp_path_factory.mktemp("policy") / "site.toml").write_text(CONFIG)
    return module_instance("--simulate", "--config", config)


@pytest.fixture
def client(site):
    yield (client := site.client())
    client.rpc("job-manager.cancel", {"all": True})
    client.rpc("job-manager.queue-start", {"start": True, "all": True})
    client.rpc("job-manager.queue-enable", {"enable": True, "all": True})
    await_all(client)


def test_a_job_gets_the_defaults_and_its_queues_nodes(client):
    plain, debug, gpu = (
        submit(client, cores=2),
        submit(client, queue="Debug"),
        submit(client, gpus=1),
    )
    await_all(client)
    job = row(client, plain)
    assert (job["queue"], job["memory_bytes"]) == ("batch", 2 * G)
    assert job["expiration"] - job["t_start"] == pytest.approx(3600)
    assert job["nodelist"] in ("n1", "n2")
    assert [row(client, id_)["nodelist"] for id_ in (debug, gpu)] == ["n0", "n3"]


def test_gpu_nodes_stay_free_of_jobs_without_gpus(client, gate):
    first = submit(client, gate.script, cc="1-3", cores=4)
    gate.await_tasks(2)
    assert ended(client, submit(client, gpus=1))[0] == "completed"
    assert row(client, first + 2)["state"] == "queued"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (
            {"queue": "nope"},
            "'nope' is not a valid queue: use one of batch, long, debug, big, one, staff",
        ),
        ({"duration_s": 18000}, "duration (5h) exceeds policy limit of 4h for queue batch"),
        ({"nodes": 3, "slots": 3}, "nnodes (3) exceeds policy limit of 2 for queue batch"),
        ({"queue": "long"}, "ncores (1) is under policy limit of 2 for queue long"),
        ({"queue": "staff"}, "may not submit jobs to queue staff"),
        ({"bank": "other"}, "is not in account other"),
        ({"bank": "nope"}, "no account 'nope'"),
        ({"bank": "small", "cores": 4}, "it needs 4 cores, and max-cores of account small is 3"),
        ({"cc": "1-41"}, "would have 41 jobs queued or running, and max-active-jobs is 40"),
    ],
)
def test_a_refusal_names_the_limit_and_the_jobs_figure(client, spec, said):
    with pytest.raises(OSError, match=re.escape(said)):
        submit(client, **spec)


def test_queues_stop_apart_and_a_virtual_one_stops_with_its_parent(site, client):
    assert "or use --all" in error_line(site.cli("queue", "stop", check=False))
    assert (
        "batch: Scheduling is stopped: why"
        in site.cli("queue", "stop", "batch", "-m", "why").stdout
    )
    long = submit(client, queue="long", cores=2, duration_s=1e6)
    assert ended(client, submit(client, queue="debug"))[0] == "completed"
    assert row(client, long)["reason"] == "waits for queue batch, which is stopped: why"
    assert client.rpc("job-manager.queue-status", {"name": "long"})["blocked"] == "parent"
    client.rpc("job-manager.queue-enable", {"enable": False, "name": "debug", "reason": "full"})
    with pytest.raises(OSError, match="job submission to debug is disabled: full"):
        submit(client, queue="debug")
    client.rpc("module.reload", {"name": "jobs"})
    lines = [line.split() for line in site.cli("queue", "list", "-n").stdout.splitlines()]
    assert lines[0] == "batch* stopped 1h 4h 0-2 - - 1 0 n[1-3]".split()  # noqa: SIM905
    states = [line[1] for line in lines]
    assert states == ["stopped", "stopped", "disabled", "open", "open", "restricted"]
    site.cli("queue", "drain", "debug")
    site.cli("queue", "start", "-q", "batch")
    assert ended(client, long)[0] == "completed"


def move(client, id_, queue):
    client.rpc("job-manager.update", {"id": id_, "updates": {"attributes.system.queue": queue}})


@pytest.mark.parametrize(
    ("spec", "queue", "said"),
    [
        ({}, "long", "under policy limit"),
        ({}, "staff", "may not submit"),
        ({"queue": "long", "cores": 2, "duration_s": 1e6}, "batch", "exceeds policy limit of 4h"),
        ({"cores": 2}, "one", "max-cores of user"),
        ({}, "one", "max-active-jobs is 1"),
        ({"cores": 4}, "big", "memory"),
    ],
)
def test_a_job_that_moves_must_suit_its_new_queue(client, spec, queue, said):
    submit(client, queue="one", urgency=0)
    before = row(client, id_ := submit(client, urgency=0, **spec))
    with pytest.raises(OSError, match=said):
        move(client, id_, queue)
    assert row(client, id_) == before


def test_a_default_memory_follows_the_queue_and_a_jobs_own_stays(client):
    plain, own = submit(client, urgency=0, cores=2), submit(client, urgency=0, memory_bytes=G)
    for queue, size in [("big", 10 * G), ("batch", 2 * G), ("big", 10 * G)]:
        client.rpc("module.reload", {"name": "jobs"})
        for id_ in (plain, own):
            move(client, id_, queue)
        assert [row(client, id_)["memory_bytes"] for id_ in (plain, own)] == [size, G]


def test_a_job_that_has_moved_runs_on_its_new_queues_nodes(client):
    move(client, id_ := submit(client, urgency=0), "debug")
    assert client.rpc("job-manager.queue-status", {"name": "debug"})["queued"] == 1
    client.rpc("job-manager.urgency", {"id": id_, "urgency": 16})
    assert (ended(client, id_)[0], row(client, id_)["nodelist"]) == ("completed", "n0")


def most_at_once(jobs, key):
    spans = [(job["t_start"], job["t_end"], job[key]) for job in jobs]
    return max(sum(n for start, end, n in spans if start <= at < end) for at, _, _ in spans)


def test_jobs_of_any_shapes_keep_to_the_limits_together(client, gate):
    first = submit(client, gate.script, cc="1-4", queue="debug")
    submit(client, gate.script, cc="1-4", queue="debug", duration_s=99)
    for cores in (1, 2, 3, 1):
        last = submit(client, gate.script, cc="1-3", bank="small", cores=cores) + 2
    gate.await_tasks(4)
    client.rpc("module.reload", {"name": "jobs"})
    wait_for(lambda: "in queue debug, which is 2: 2 in use" in row(client, first + 7)["reason"])
    assert f"of user {user_name(os.getuid())} in queue" in row(client, first + 7)["reason"]
    wait_for(lambda: row(client, last)["reason"].startswith("waits for max-cores of account small"))
    gate.open()
    jobs = [job for job in await_all(client) if job["id"] >= first]
    assert {job["state"] for job in jobs} == {"completed"}
    assert (most_at_once(jobs[:8], "ntasks"), most_at_once(jobs[8:], "ncores")) == (2, 3)


def test_whole_nodes_count_with_all_their_cores(client):
    id_ = submit(client, bank="small", nodes=1, exclusive=True)
    assert "it needs 4 cores, and max-cores of account small is 3" in ended(client, id_)[1]


def test_nodes_that_a_job_gives_back_stop_counting(client):
    request = {"jobspec": jobspec("true", bank="small", nodes=2, slots=2), "mode": "held"}
    held = client.rpc("job-manager.submit", request)["id"]
    with client.stream("job-manager.attach", {"id": held}) as news:
        last = decode_r(next(news)["R"]).ranks.last
        waiting = submit(client, bank="small", cores=2)
        wait_for(lambda: "max-cores" in row(client, waiting)["reason"])
        client.rpc("job-manager.give-back", {"id": held, "ranks": str(last)})
        assert ended(client, waiting) == ("completed", "")
        client.rpc("job-manager.release", {"id": held})


def test_fair_share_counts_a_node_only_until_it_is_given_back():
    counting, first = (
        CountUsage(half_life_s=100, cores_per_gpu=8),
        Allocation("", "", 2, 8, 1, 2, 0, 0, {}),
    )
    shrunk = Attempt(first, shrinks=((100, 4, 0),))
    kept, given_back = usage_of(4, 300, 100), usage_of(4 + 8, 100, 100) / 4
    assert counting.usage_of(shrunk.sizes, 300) == pytest.approx(kept + given_back)


def test_a_light_account_goes_ahead_of_a_heavy_one_and_is_told_why(site, client, gate):
    def facts(id_):
        return client.rpc("job-manager.priority", {"id": id_})

    heavy = submit(client, gate.script, cc="1-10", bank="heavy", queue="debug", cores=4)
    gate.await_tasks()
    light = submit(client, bank="light", queue="debug", cores=4)
    wait_for(lambda: event_names(client, heavy + 1).count("priority") > 1)
    client.rpc("module.reload", {"name": "jobs"})
    assert facts(light)["priority"] > facts(heavy + 1)["priority"]
    assert "account light has 0.0% of recent usage" in site.cli("job", "priority", light).stdout
    gate.open()
    await_all(client)
    assert row(client, light)["t_start"] < row(client, heavy + 2)["t_start"]
    client.rpc("module.reload", {"name": "jobs"})
    assert facts(submit(client, bank="heavy", urgency=0))["of_account"]["usage"] > 0


@needs_flux
def test_stock_flux_lists_and_stops_queues(site, client):
    def flux(*words):
        return subprocess.check_output(["flux", *words], env=environment(**site.env()), text=True)

    assert flux("queue", "stop", "debug") == "debug: Scheduling is stopped\n"
    assert "batch: Scheduling is started" in flux("queue", "status")
    listed = flux("queue", "list", "-no", "{queue} {limits.timelimit!F} {started}").splitlines()
    assert listed[0].startswith("batch 4h") and len(listed) == 6
    for name, queue in [("default", "batch"), ("policy", "debug"), ("nodes", "batch")]:
        words = "queue", "list", "-q", queue, "-o", name
        assert site.cli(*words).stdout.split() == re.sub("\033.*?m", "", flux(*words)).split()


def test_a_reload_applies_new_limits_to_the_jobs_that_wait(instance, tmp_path, gate):
    (config := tmp_path / "c.toml").write_text("policy.limits.user.max-running-jobs = 1")
    client = (running := instance(*nodes(), "--config", config)).client()
    submit(client, gate.script, cc="1-3")
    wait_for(lambda: "max-running-jobs" in row(client, 2)["reason"])
    config.write_text("queues.a = {}")
    running.cli("config", "reload")
    gate.await_tasks(3)
    assert ended(client, submit(client))[0] == "completed"
    config.write_text("queues.a.policy.limits.duration = '1h'")
    running.cli("config", "reload")
    with pytest.raises(OSError, match="no queue specified"):
        submit(client)


def test_queues_can_be_stopped_by_a_restart(instance, tmp_path):
    flags = *nodes(), "--statedir", tmp_path, "--conf=job-manager.stop-queues-on-restart=true"
    flags += ("--conf=queues={a = {}, b = {}}",)
    with instance(*flags) as first:
        assert ended(client := first.client(), submit(client, queue="a"))[0] == "completed"
        first.cli("queue", "stop", "b", "-m", "new image")
    client = (second := instance(*flags)).client()
    a, b = (submit(client, queue=name) for name in "ab")
    assert row(client, a)["reason"].endswith("Automatically stopped due to restart")
    assert row(client, b)["reason"].endswith("new image")
    second.cli("queue", "start", "a")
    assert ended(client, a)[0] == "completed"


def test_a_queue_can_name_its_hosts(instance, tmp_path):
    config = tmp_path / "c.toml"
    text = "[queues]\na.hosts = '{}'\nb.parent = 'a'\nc.hosts = 'All'\n"
    config.write_text(text.format("n2"))
    client = (running := instance("--simulate", *nodes("n[0-3]"), "--config", config)).client()
    for hosts, reloaded in [("n2", "n3"), ("n3", "n2")]:
        ids = [submit(client, queue=name) for name in "ab"]
        await_all(client)
        assert [row(client, id_)["nodelist"] for id_ in ids] == [hosts] * 2
        listed = running.cli("resource", "list", "-s", "all", "-no", "{queue} {nodelist}").stdout
        assert f"a,c {hosts}" in listed.splitlines()
        config.write_text(text.format(reloaded))
        running.cli("config", "reload")
    for fault, said in [
        ("n9", "the cluster has no host n9"),
        ("", "it names no host"),
        ("n1'\na.requires = ['x']\n#", "requires chooses the queue's nodes too"),
    ]:
        config.write_text(text.format(fault))
        assert f"queues.a.hosts: {said}" in running.cli("config", "reload", check=False).stderr
