"""Brokers of a system instance come and go in any order."""

import re
import signal
import socket

import pytest

from tests.cluster.system import await_up, departures, log_of, on
from tests.instance import PATIENCE_S, error_line, wait_for
from tests.modules.job_manager.work import ended, submit
from tests.modules.resource.queries import await_status, order, reasons, status
from tests.processes import is_alive


def test_nodes_may_boot_before_their_parents(system):
    site = system(3, fanout=1, cores="0", verify=True)
    site.start(2)
    assert site.client(2).attribute("rank") == "2"
    assert "no link to its parent" in error_line(site.cli("resource", "drain", rank=2, check=False))
    wait_for(lambda: f"cannot attach to rank 0 at {site.endpoints[0]}" in log_of(site.client(2)))
    site.start(1)
    site.start(0)
    await_up(site.client(2), "0-2")
    assert departures(site.client()) == []


def test_a_node_does_not_wait_for_a_router_that_never_boots(system):
    site = system(3, fanout=1)
    site.start(0, 2)
    await_status(site.client(), up="0,2", online="0,2")


@pytest.mark.parametrize("is_abstract", [False, True])
def test_systemd_is_told_when_the_socket_serves_and_when_it_stops(system, is_abstract):
    site = system(2)
    name = f"{site.folder}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" * is_abstract + name)
        systemd.settimeout(PATIENCE_S)
        broker = site.launch(int(is_abstract), env={"NOTIFY_SOCKET": "@" * is_abstract + name})
        assert b"READY=1" in systemd.recv(4096).split(b"\n")
        assert site.client(int(is_abstract)).attribute("size") == "2"
        assert broker.kill(signal.SIGTERM).returncode == 0
        assert systemd.recv(4096) == b"STOPPING=1"
    assert not list(site.folder.glob("n?/local"))


def test_the_eventlog_says_why_each_rank_left(system, gate):
    site = system(4, 'exec.reattach-timeout = "0.5s"').boot()
    admin = site.client()
    jobs = [submit(admin, gate.script, **on(rank)) for rank in (1, 2)]
    tasks = gate.await_tasks(2)
    site.brokers[1].kill()
    await_status(admin, online="0,2-3")
    site.brokers[2].kill(signal.SIGTERM)
    await_status(admin, online="0,3")
    assert [ended(admin, job)[0] for job in jobs] == ["failed", "failed"]
    wait_for(lambda: not any(map(is_alive, tasks)))
    assert departures(admin) == [("1", "link closed"), ("2", "stopped")]
    site.start(1, 2)
    await_up(admin, "0-3")


def test_a_second_claim_to_a_live_rank_is_refused_and_disturbs_nothing(system, gate):
    site = system(3, fanout=1).boot()
    admin = site.client()
    job = submit(admin, gate.script, **on(2))
    gate.await_tasks()
    twin = site.launch(2, "--rundir", "twin").ended()
    assert "n2 has a running broker: stop that one first" in error_line(twin)
    assert "--rundir" in error_line(site.launch(2).ended())
    assert "cannot listen on tcp://" in site.launch(1, "--rundir", "twin").ended().stderr
    assert "refused a claim to rank 2" in log_of(admin)
    gate.open()
    assert (ended(admin, job), departures(admin)) == (("completed", ""), [])


def test_a_rebooted_node_replaces_one_whose_link_never_closed(system):
    site = system(2).boot()
    admin, old = site.client(), site.brokers[1]
    order(admin, "drain", "1", "stays")
    old.send(signal.SIGSTOP)
    new = site.launch(1, "--rundir", "rebooted").serving()
    wait_for(lambda: departures(admin) == [("1", "restarted")])
    await_status(admin, online="0-1", pending="")
    old.send(signal.SIGCONT)
    assert "n1 has a running broker" in error_line(old.ended())
    assert admin.attribute("broker.pid", rank=1) == str(new.process.pid)
    assert (reasons(admin), departures(admin)) == ({"1": "stays"}, [("1", "restarted")])


def test_a_node_with_another_table_is_told_so(system):
    site = system(3)
    site.start(0)
    site.config.write_text(site.config.read_text().replace('"n1"', '"x"').replace('"n2"', '"n1"'))
    assert "it is n1, and rank 2 is n2: give every node" in error_line(site.launch(1).ended())


@pytest.mark.parametrize("flags", [(), ("--force",)])
def test_shutdown_stops_every_broker_with_status_0(system, flags):
    site = system(3, fanout=1).boot()
    site.cli("shutdown", *flags, rank=2)
    assert [broker.ended().returncode for broker in site.brokers.values()] == [0, 0, 0]


def test_the_first_status_never_says_that_all_is_offline(system):
    site = system(2)
    site.launch(0)
    wait_for(lambda: connects(site))
    assert status(site.client())["online"] == "0"


def connects(site):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(site.folder / "n0/local")) == 0


def test_ranks_that_only_a_routers_older_table_has_are_ignored(system):
    site = system(3, fanout=1).boot()
    site.brokers[0].kill()
    text = site.config.read_text().replace("n[0-2]", "n[0-1]")
    site.config.write_text(re.sub(r', {host = "n2".*?}', "", text))
    site.launch(0, "--renumber").serving()
    await_status(site.client(), up="0-1", online="0-1")


def test_start_on_a_host_of_the_table_is_that_hosts_broker(system):
    site = system(2)
    text = site.config.read_text().replace("n[0-1]", "n0,n1")
    site.config.write_text(text.replace('"n0', f'"{socket.gethostname()}'))
    site.start(1)
    start = site.spawn(
        *("start", "--config", site.config, "--quorum", 2, "fluxres", "run", "-N2", "true"),
        env={"STATE_DIRECTORY": str(site.folder / "state")},
    )
    assert (start.ended().returncode, site.brokers[1].ended().returncode) == (0, 0)
