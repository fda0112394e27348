"""Schedulers that ask the free list keep out of maintenance. The harness checks each grant."""

import random
import time

import pytest

from fluxres.model import IdSet
from fluxres.model.windows import Window, overrun, ranks_in
from fluxres.sched import Scheduler, bitset
from fluxres.sched.backfill import Backfill
from fluxres.sched.fcfs import Fcfs
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import SHIPPED, load
from fluxres.sched.topo import Topo
from fluxres.sched.windows import WindowIndex
from tests.instance import wait_for
from tests.modules.job_manager.work import ended, nodes, states, submit


def started(harness):
    return {id_: (s.time, str(s.placement.ranks)) for id_, s in harness.starts.items()}


@pytest.mark.parametrize("kind", [Backfill, Topo])
def test_short_jobs_use_the_time_before_a_window_and_long_ones_go_elsewhere(kind):
    harness = Harness(kind(), cluster(2, cores=1))
    harness.maintain("n0", 100, 200)
    endless, long = harness.submit(500), harness.submit(150, duration_s=150)
    short = [harness.submit(50, duration_s=50) for _ in range(3)]
    harness.run()
    assert started(harness) == {
        endless: (0, "1"),
        short[0]: (0, "0"),
        short[1]: (50, "0"),
        long: (200, "0"),
        short[2]: (350, "0"),
    }


@pytest.mark.parametrize("kind", [Backfill, Topo])
def test_jobs_go_on_as_soon_as_the_head_can_no_longer_end_in_time(kind):
    harness = Harness(kind(), cluster(2, cores=1))
    harness.maintain("n0", 100, 200)
    harness.submit(duration_s=90)
    head, held = harness.submit(nodes=2, duration_s=60), harness.submit(duration_s=150)
    harness.run()
    assert (harness.starts[held].time, harness.starts[head].time) == (41, 200)


def test_a_real_scheduler_wakes_for_that_too(instance):
    client = instance("--size", 2, *nodes("n[0-1]")).client()
    submit(client, "exec sleep 600", nodes=1, exclusive=True, duration_s=600)
    wait_for(lambda: states(client) == ["running"])
    start = time.time() + 3600
    client.rpc("resource.maintenance-add", {"targets": "0", "start": start, "end": start + 60})
    submit(client, slots=2, nodes=2, exclusive=True, duration_s=3599.5)
    assert ended(client, submit(client)) == ("completed", "")


@pytest.mark.parametrize("kind", [Backfill, Topo])
def test_the_head_reserves_no_rank_that_comes_free_too_late(kind):
    harness = Harness(kind(), cluster(2, cores=2))
    harness.maintain("n0", 100, 1000)
    harness.submit(cores=2, duration_s=80, requires="rank:0")
    harness.submit(duration_s=90, requires="rank:1")
    head = harness.submit(cores=2, duration_s=60)
    harness.submit(duration_s=500)
    harness.run()
    assert started(harness)[head] == (90, "1")


def test_the_profile_agrees_with_the_instance():
    rng = random.Random(1)
    windows = [
        Window(id_, IdSet([id_]), rng.randrange(50), 100, begun=rng.random() < 0.2)
        for id_ in range(30)
    ]
    profile = WindowIndex(windows)
    for duration_s in range(50):
        expected = ranks_in(overrun(windows, 5, duration_s))
        assert bitset.to_idset(profile.blocked(5, duration_s)) == expected


def test_the_harness_forgets_a_window_that_has_ended_and_takes_none_in_the_past():
    harness = Harness(plugin := Fcfs(), cluster(cores=1))
    harness.maintain("0", 1, 2)
    harness.advance(5)
    assert plugin.maintenance == ()
    with pytest.raises(ValueError, match="cannot end at 4 s"):
        harness.maintain("0", 3, 4)


@pytest.mark.parametrize("name", SHIPPED)
def test_all_jobs_run_around_random_windows(name):
    for seed in range(30):
        rng, harness = random.Random(seed), Harness(load(name), cluster(4, cores=2))
        for _ in range(20):
            if rng.random() < 0.2:
                start = harness.now + rng.randint(1, 60)
                targets, users = rng.choice(["0", "1-2", "0-3"]), rng.choice([(), [1]])
                harness.maintain(targets, start, start + rng.randint(1, 60), users)
            asks = {"duration_s": rng.choice([0, 10, 40]), "userid": rng.randint(0, 1)}
            harness.submit(rng.randint(1, 40), slots=rng.randint(1, 8), **asks)
            harness.advance(rng.randint(0, 10))
        harness.run()
        assert not harness.queued, seed


def test_the_harness_catches_a_plugin_that_runs_into_a_window():
    class Blind(Scheduler):
        def schedule(self):
            for job in self.queue:
                self.start(job, self.resources)

    harness = Harness(Blind(), cluster(1, cores=1))
    harness.maintain("0", 100, 200)
    harness.submit(duration_s=101)
    with pytest.raises(AssertionError, match="run into maintenance"):
        harness.run()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_reservation_is_for_its_users_and_they_use_it_first(name):
    harness = Harness(load(name), cluster(2, cores=1))
    harness.maintain("n1", 100, 200, users=[7])
    early = harness.submit(duration_s=100)
    harness.advance(100)
    own = harness.submit(duration_s=60, userid=7)
    others = [harness.submit(duration_s=150) for _ in range(2)]
    harness.run()
    expected = [(0, "0"), (100, "1"), (100, "0"), (200, "1")]
    assert [started(harness)[job] for job in (early, own, *others)] == expected


@pytest.mark.parametrize("name", ["backfill", "topo", "easy", "conservative"])
def test_an_equal_job_of_another_user_does_not_hide_the_one_with_a_reservation(name):
    harness = Harness(load(name), cluster(2, cores=1))
    harness.maintain("n1", 0, 200, users=[7])
    jobs = [harness.submit(duration_s=50, userid=userid) for userid in (0, 0, 7)]
    harness.run()
    assert [started(harness)[job] for job in jobs] == [(0, "0"), (50, "0"), (0, "1")]
