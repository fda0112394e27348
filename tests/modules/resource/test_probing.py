"""When hwloc runs, and what happens when it fails."""

import os
import signal
from pathlib import Path

from tests.instance import error_line, wait_for
from tests.modules.resource.queries import await_status, configured, contexts, status
from tests.topology.machines import machine


def probes(client, size):
    logs = (client.stream("broker.dmesg", rank=rank) for rank in range(size))
    return sum(entry["message"].startswith("probing") for log in logs for entry in log)


def test_one_probe_serves_all_ranks_and_askers_with_the_same_input(instance, topologies):
    running = instance("--size", 7, "--fanout", 2, "--hwloc-xml", topologies(4, 6, 4, 8, 6, 4, 8))
    asking = [running.client(rank).stream("resource.status") for rank in range(7)]
    assert [stream.next()["up"] for stream in asking] == ["0-6"] * 7
    running.cli("resource", "discover", "--format", "xml")
    assert probes(running.client(), 7) == 3


def test_configured_ranks_are_not_probed(instance):
    client = instance("--size", 2, *configured("n[0-1]")).client()
    assert status(client)["up"] == "0-1"
    assert probes(client, 2) == 0


def test_a_failed_probe_leaves_its_rank_unknown_until_a_retry_works(instance, topologies):
    folder = topologies(4, 4)
    running = instance("--size", 2, "--hwloc-xml", folder)
    (folder / "1.xml").rename(folder / "away")
    os.mkfifo(folder / "1.xml")
    client = running.client()
    stream = client.stream("resource.discover")
    base, now = stream.next(), status(client)
    assert (base["ranks"], base["complete"], base["missing"]) == ("0", True, "1")
    assert (now["up"], now["unknown"]) == ("0", "1")
    assert "1.xml: it is not a regular file" in now["probe_errors"]["1"]
    info = running.cli("resource", "info")
    assert info.stdout == "1 Nodes, 4 Cores, 0 GPUs\n"
    assert info.stderr.startswith("fluxres: warning: rank 1: cannot use hwloc XML")
    (folder / "away").rename(folder / "1.xml")
    assert stream.next()["ranks"] == "1"
    await_status(client, up="0-1", probe_errors={})
    assert [context["idset"] for context in contexts(client, "probe-failed")] == ["1"]


def test_a_hung_probe_is_ended_at_its_time_limit(instance, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")  # hwloc waits without end to read its XML from here.
    running = instance(
        *("--size", 2, "--conf", "resource.probe-timeout=0.3s"), env={"HWLOC_XMLFILE": str(fifo)}
    )
    assert "no answer in 0.3 s" in error_line(running.cli("resource", "info", check=False))
    assert status(running.client())["unknown"] == "0-1"


def test_the_broker_serves_on_while_a_probe_hangs_and_ends_it_with_itself(instance, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    running = instance(env={"HWLOC_XMLFILE": str(fifo)})
    client, pid = running.client(), running.pid(0)
    assert client.stream("resource.monitor").next()["why"] == {"unknown": "0"}
    child = wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text).split()[0]
    assert client.rpc("resource.drain", {"targets": "0"})["seq"]
    running.cli("module", "remove", "resource")
    wait_for(lambda: not os.path.exists(f"/proc/{child}"))


def test_an_answer_that_comes_after_its_rank_was_given_up_is_harmless(instance, tmp_path):
    for rank in range(2):
        (tmp_path / f"{rank}.xml").write_text(machine())
    timing = ("--conf", "tbon.torpid_max=0.5s", "--conf", "tbon.tcp_user_timeout=1s")
    running = instance("--size", 2, "--hwloc-xml", tmp_path, *timing)
    running.kill(1, signal.SIGSTOP)
    client = running.client()
    await_status(client, offline="1", unknown="1")
    running.kill(1, signal.SIGCONT)
    await_status(client, up="0-1", probe_errors={})
    assert [context["idset"] for context in contexts(client, "discover")] == ["0", "1"]
    assert running.stderr == ""
