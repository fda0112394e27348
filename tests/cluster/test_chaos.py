"""Brokers are killed, paused and restarted at random, while drains and jobs keep coming.

CHAOS_FAULTS sets the length of the run, and CHAOS_SEED its choices. Timing differs between runs.
"""

import contextlib
import itertools
import os
import signal
import threading
import time
from random import Random

import pytest

from fluxres.client import Client
from fluxres.model import IdSet
from tests.cluster.system import timing
from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, jobspec
from tests.modules.resource.queries import await_status, contexts, events, order, status
from tests.processes import numbers

FAULTS = int(os.environ.get("CHAOS_FAULTS", "6"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
SIZE = 5
MAX_TURNS = 500 * FAULTS


class Load(threading.Thread):
    """Notes what was acknowledged. Each job leaves its number in `ran`."""

    def __init__(self, site):
        super().__init__()
        self.site, self.turn, self.jobs, self.drains = site, 0, {}, []
        self.stopping = threading.Event()

    def run(self):
        random = Random(SEED)
        while self.turn < MAX_TURNS and not self.stopping.wait(0.02):
            self.turn += 1
            with contextlib.suppress(OSError):
                self._work(random.randrange(SIZE), str(random.randrange(SIZE)))

    def _work(self, rank, target):
        turn = self.turn
        script = f"echo {turn} >>ran; sleep 0.05; exit {turn % 3}"
        with Client(self.site.uri_of(rank)) as client:
            request = {"jobspec": jobspec(script, cwd=self.site.folder)}
            self.jobs[client.rpc("job-manager.submit", request, timeout_s=0.1)["id"]] = turn
            request = {"targets": target, "reason": str(turn), "mode": "overwrite"}
            self.drains.append((client.rpc("resource.drain", request, timeout_s=0.1)["seq"], turn))
            client.rpc("resource.undrain", {"targets": target}, timeout_s=0.1)


def disturb(site, load, random):
    rank, fault = random.randrange(SIZE), random.choice(["kill", "kill", "stop", "pause"])
    broker, turns = site.brokers[rank], random.choice([1, 5, 30])
    if fault == "pause":
        broker.send(signal.SIGSTOP)
        time.sleep(turns / 20)  # The fault itself: shorter or longer than the time to offline.
        broker.send(signal.SIGCONT)
    else:
        broker.kill(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        until = min(MAX_TURNS, load.turn + turns // 3)
        wait_for(lambda: load.turn >= until)
        site.start(rank)


@pytest.mark.timeout(120 + 10 * FAULTS)
def test_nothing_is_lost_or_done_twice_and_every_view_ends_equal(system):
    config = f"health.max-deaths = 0\n{timing(0.5, 1, 60)}"
    site = system(SIZE, config, fanout=2, cores="0").boot()
    watcher = site.spawn("join", "--host", "watcher").serving()
    order(site.client(), "drain", "watcher", "it only watches")
    there = {"FLUXRES_URI": watcher.uri}
    monitor = site.spawn("resource", "monitor", "--json", env=there)
    eventlog = site.spawn("resource", "eventlog", "--follow", "--json", env=there)
    wait_for(lambda: monitor.stdout and eventlog.stdout)
    (load := Load(site)).start()
    try:
        random = Random(SEED)
        for _ in range(FAULTS):
            done = len(load.drains)
            wait_for(lambda: len(load.drains) > done)  # noqa: B023
            disturb(site, load, random)
    finally:
        load.stopping.set()
        load.join()

    admin = site.client()
    await_status(admin, online=f"0-{SIZE}", torpid="", pending="")
    admin.rpc("resource.undrain", {"targets": f"0-{SIZE - 1}", "mode": "update"})
    rows, ran = {row["id"]: row for row in await_all(admin)}, numbers(site.folder / "ran")
    assert len(ran) == len(set(ran))
    for id_, turn in load.jobs.items():
        assert (rows[id_]["status"], turn in ran) == (turn % 3, True), rows[id_]
    for rank in range(SIZE):  # It has one core.
        spans = sorted((r["t_start"], r["t_end"]) for r in rows.values() if r["ranks"] == str(rank))
        assert all(one[1] <= other[0] for one, other in itertools.pairwise(spans))
    logged = {(drain["seq"], drain["reason"]) for drain in contexts(admin, "drain")}
    assert {(seq, str(turn)) for seq, turn in load.drains} <= logged
    assert not status(admin)["allocated"]["execution"]["R_lite"]

    def is_agreed():
        up = IdSet()
        for response in monitor.lines():
            up = (up | IdSet.parse(response["up"])) - IdSet.parse(response["down"])
        heard = {event["context"]["seq"] for event in eventlog.lines()}
        logged = {event["context"]["seq"] for event in events(admin)}
        return str(up) == status(admin)["up"] == f"0-{SIZE - 1}" and logged <= heard

    wait_for(is_agreed)
    assert not [broker.stderr for broker in site.brokers.values() if broker.stderr]
