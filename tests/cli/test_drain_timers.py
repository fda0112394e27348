"""Drains that finish, and the maintenance commands, as an admin types them."""

import json
import signal

import pytest

from fluxres.model import IdSet, decode_r
from tests.cluster.system import System, await_up, on
from tests.instance import error_line, fluxres, wait_for
from tests.modules.job_manager.work import ended, nodes, row, submit
from tests.modules.resource.queries import order, reasons, status


@pytest.fixture(scope="module")
def shared(module_instance):
    return module_instance("--simulate", *nodes("n[0-9]"))


@pytest.fixture
def cluster(shared):
    yield shared
    client = shared.client()
    client.rpc("job-manager.cancel", {"all": True})
    windows = client.rpc("resource.maintenance-list")["maintenance"]
    client.rpc("resource.maintenance-cancel", {"ids": [window["id"] for window in windows]})
    order(client, "undrain", "0-9", mode="update", overrule=True)
    wait_for(lambda: not client.rpc("job-manager.stats-get")["active_jobs"])


def sleeper(client, rank, **spec):
    id_ = submit(client, "exec sleep 1000", **on(rank), **spec)
    wait_for(lambda: row(client, id_)["state"] == "running")
    return id_


def test_wait_tells_what_it_waits_for_and_returns_when_the_nodes_are_empty(cluster):
    client = cluster.client()
    first, second, _ = sleeper(client, 1), sleeper(client, 2, duration_s=7300), sleeper(client, 3)
    command = cluster.spawn("resource", "drain", "--wait", "n[1-2]", "fan")
    line = command.stderr.readline()
    assert f"waiting for 2 jobs: {first} (sh on n1, no time limit), {second} (sh on n2, at" in line
    client.rpc("job-manager.cancel", {"ids": [first]})
    assert f"waiting for 1 job: {second} " in command.stderr.readline()
    command.send_signal(signal.SIGINT)
    assert "the drain of n[1-2] stays" in command.stderr.readline()

    command = cluster.spawn("resource", "drain", "--wait", "n[1-2]")
    assert "waiting for 1 job" in command.stderr.readline()
    client.rpc("job-manager.cancel", {"ids": [second]})
    assert command.wait() == 0
    assert row(client, second)["state"] == "canceled" and reasons(client) == {"1-2": "fan"}


def test_wait_fails_if_somebody_lifts_the_drain(cluster):
    sleeper(client := cluster.client(), 1)
    command = cluster.spawn("resource", "drain", "--wait", "n1")
    assert "waiting for 1 job" in command.stderr.readline()
    order(client, "undrain", "n1")
    assert command.wait() == 1
    assert "the drain of rank 1 was lifted" in command.stderr.read()


def test_a_deadline_ends_the_job_and_the_drain_says_who_asked(cluster):
    id_ = sleeper(client := cluster.client(), 1)
    words = "resource", "drain", "--wait", "--deadline", "0.2s", "--for", "1h", "n1", "fan"
    fluxres(*words, env=cluster.env() | {"SUDO_USER": "alice"})
    assert (row(client, id_)["state"], row(client, id_)["reason"]) == (
        "failed",
        "rank 1 (n1) was put down: fan",
    )
    header, line = cluster.cli("resource", "drain", "-o", "full").stdout.splitlines()
    assert "UNTIL" in header and line.split()[2:5] == ["stopped", "admin", "alice"]


def test_a_dry_run_names_the_nodes_and_jobs_and_changes_nothing(cluster):
    client = cluster.client()
    endless, brief = sleeper(client, 1), sleeper(client, 2, duration_s=600)
    seq = status(client)["seq"]
    words = "resource", "drain", "--dry-run", "--deadline", "1h"
    head, _, *lines = cluster.cli(*words, "n[1-3]").stdout.splitlines()
    assert head == "would drain n[1-3]: 3 nodes, 2 jobs"
    assert ["would be ended at" in line for line in lines] == [True, False]
    jobs = json.loads(cluster.cli(*words, "--json", "n[1-3]").stdout)["jobs"]
    assert [(job["id"], job["stopped"]) for job in jobs] == [(endless, True), (brief, False)]
    assert status(client)["seq"] == seq


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("drain --for 30m n[3-12]", "no host n[10-12]"),
        ("drain --for 30 n1", "--for: bad duration '30'"),
        ("drain --deadline 2001-01-01 n1", "has passed"),
        ("drain --wait", "TARGETS is needed"),
        ("drain n1 --deadline=tomorrow 6am", "write --deadline 'tomorrow 6am'"),
        ("maintenance add n1 PDU --start +1d --for 1h 30m", "write --for '1h 30m'"),
        ("maintenance add --start +1h --duration 1h n[3-12]", "no host n[10-12]"),
        ("maintenance add --start +1h n1", "either --duration or --end"),
        ("maintenance add --start +2h --end +1h n1", "not after its start"),
        ("down n1 n2 n3", "write n1,n2,n3 for them all"),
        ("down n1 N2,n3 smoke", "write n1,N2,n3 for them all"),
        ("undrain -f 1 2", "write 1,2 for them all"),
        ("maintenance add --start +1h --for 1h n1 n[2-3]", "write n1,n[2-3] for them all"),
        ("down n1 smoke --dryrun", "'--dryrun' looks like a flag"),
        ("drain n1 bad fan --force", "'--force' looks like a flag"),
        ("undrain --overrule --only fan n1", "give it without --only"),
        ("maintenance cancel 999", "no window 999"),
    ],
)
def test_a_bad_order_changes_nothing(cluster, words, fault):
    seq = status(client := cluster.client())["seq"]
    assert fault in error_line(cluster.cli("resource", *words.split(), check=False))
    assert status(client)["seq"] == seq


def test_flags_count_in_and_after_the_reason(cluster):
    def resource(words):
        return cluster.cli("resource", *words.split())

    id_ = sleeper(client := cluster.client(), 1)
    resource("drain --for 1h n1 rm -f -- -fast --deadline 0.1s hangs --wait")
    assert row(client, id_)["reason"] == "rank 1 (n1) was put down: rm -f -- -fast hangs"
    assert status(client)["drain"]["1"]["until"]
    resource("undrain n1 mended --dry-run")
    assert resource("remove n1 gone --dry-run").stdout.startswith("would remove n1: 1 node")
    resource("down n1 --wait")
    resource("drain n2 -- --wait hangs")
    resource("drain n3 -- n4")
    resource("drain n6 n6 failed")
    resource("drain n7 8")
    assert reasons(client) == {
        "1": "rm -f -- -fast hangs",
        "2": "--wait hangs",
        "3": "n4",
        "6": "n6 failed",
        "7": "8",
    }
    resource("maintenance add n5 firmware --start +1h --duration 1h")
    assert client.rpc("resource.maintenance-list")["maintenance"][0]["reason"] == "firmware"


def test_only_jobs_that_end_in_time_start_before_a_window(cluster):
    early = sleeper(client := cluster.client(), 1)
    words = "--start", "+1h", "--duration", "2h", "n1", "new\n\033[31mPDU"
    refusal = error_line(cluster.cli("resource", "maintenance", "add", *words, check=False))
    assert f"would be ended then: {early} (sh on n1)" in refusal and "--force" in refusal
    added = cluster.cli("resource", "maintenance", "add", "--force", *words)
    assert f"1 job may still run at its start, and would be ended then: {early}" in added.stderr
    (line,) = cluster.cli("resource", "maintenance", "list", "-n").stdout.splitlines()
    assert line.endswith(r"new\n\x1b[31mPDU")

    late = submit(client, duration_s=7200, **on(1))
    assert ended(client, submit(client, duration_s=600, **on(1)))[0] == "completed"
    assert "it would run into maintenance" in row(client, late)["reason"]
    cluster.cli("resource", "maintenance", "cancel", line.split()[0])
    assert ended(client, late)[0] == "completed"


def test_wait_ends_with_an_instance_that_cannot_come_back(instance):
    running = instance("--simulate", *nodes("n[0-1]"))
    sleeper(running.client(), 1)
    command = running.spawn("resource", "drain", "--wait", "n1")
    assert "waiting for 1 job" in command.stderr.readline()
    running.kill(0)
    assert command.wait(30) == 1  # A restart would be given 60 s.


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_timers_and_a_waiting_command_outlast_a_restart_of_rank_0(number):
    with System(2).boot() as system:
        id_ = sleeper(client := system.client(), 1)
        command = system.spawn("resource", "drain", "--wait", "n1", "fan")
        wait_for(lambda: "waiting for 1 job" in command.stderr)
        order(client, "drain", "n0", "brief", duration=1.0)
        order(client, "drain", "n1", mode="update", deadline=1.0)
        system.brokers[0].kill(number)
        system.start(0)
        assert command.ended().returncode == 0
        assert ended(system.client(), id_) == ("failed", "rank 1 (n1) was put down: fan")
        await_up(system.client(), "0")


def test_a_rolling_upgrade_leaves_the_drains_of_others(cluster):
    def resource(words, **more):
        return cluster.cli("resource", *words.split(), **more)

    order(client := cluster.client(), "drain", "n2", reason="too hot", source="health")
    resource("maintenance add n3 --start now --duration 2h electrician")
    resource("drain n5 bad DIMM")
    resource("drain --update --wait --deadline 4h n[1-6] upgrade")
    assert resource("undrain --dry-run --only upgrade n[0-9]").stdout.startswith(
        "would undrain n[1-6]"
    )
    resource("undrain n[0-9] --only Upgrade")
    left = {"2": "too hot", "3": "electrician", "5": "bad DIMM"}
    assert reasons(client) == left
    past = json.loads(resource("status --at now --json").stdout)
    assert {line["ranks"]: line["reason"] for line in past if "reason" in line} == left
    fault = error_line(resource("undrain --only upgrade n[0-9]", check=False))
    assert "no drain by admin has the reason 'upgrade' on ranks 0-9" in fault


def test_undrain_names_the_nodes_that_stay_out_and_the_flag_that_overrules(cluster):
    def resource(words, **more):
        return cluster.cli("resource", *words.split(), **more)

    order(client := cluster.client(), "drain", "n2", reason="too hot", source="health")
    order(client, "drain", "n4", reason="lacks core 3", source="verify")
    resource("maintenance add n3 --start now --duration 2h electrician")
    resource("drain n[1-3] upgrade")
    assert "n3 stays out" in resource("undrain --dry-run n3").stderr
    health, window, verify, way = resource("undrain -f n[1-4]").stderr.splitlines()
    assert "n2 stays out: its health check must pass first (too hot)" in health
    assert "n3 stays out: it is in maintenance until" in window
    assert "n4 stays out: it must pass verification first" in verify
    assert "undrain --overrule 2-4" in way
    left = {"2": "too hot", "3": "electrician", "4": "lacks core 3"}
    past = json.loads(resource("status --at now --json").stdout)
    assert {line["ranks"]: line["reason"] for line in past if "reason" in line} == left
    assert reasons(client) == left
    assert "n3 stays out" in error_line(resource("undrain n3", check=False))
    resource("undrain n[2-4] it is fine --overrule")
    assert reasons(client) == {}


def test_no_drain_looks_finished_while_the_jobs_module_is_away(instance):
    running = instance("--size", 2, *nodes("n[0-1]"))
    sleeper(client := running.client(), 1)
    order(client, "drain", "n1", "fan")
    client.rpc("module.remove", {"name": "jobs", "force": True})
    listed = running.cli("resource", "drain", "-no", "{state}")
    assert listed.stdout == "draining\n" and "module load jobs" in listed.stderr
    assert "1 draining" in running.cli("top").stdout
    for words in ("down --dry-run n1", "maintenance add --start now --for 1h n1"):
        refusal = error_line(running.cli("resource", *words.split(), check=False))
        assert "cannot tell which nodes have jobs" in refusal
    command = running.spawn("resource", "drain", "--wait", "n1")
    client.rpc("module.load", {"name": "jobs"})
    assert decode_r(client.rpc("job-manager.allocated")["R"]).ranks == IdSet([1])
    assert "waiting for 1 job" in command.stderr.readline()


def test_the_stream_and_the_list_drop_a_node_that_was_given_back(cluster):
    cluster.cli("resource", "maintenance", "add", "n[6-7]", "--start=now", "--for=1h")
    with cluster.client().stream("resource.monitor") as monitor:
        assert monitor.next()["maintenance"][0]["nodelist"] == "n[6-7]"
        cluster.cli("resource", "undrain", "--overrule", "n7")
        assert monitor.next()["maintenance"][0]["nodelist"] == "n6"
    assert " n6" in cluster.cli("resource", "maintenance", "list").stdout
