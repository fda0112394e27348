"""Schedulers that ask the free list keep out of maintenance. The harness checks each grant."""

import random

import pytest

from fluxres.sched import Scheduler
from fluxres.sched.backfill import Backfill
from fluxres.sched.fcfs import Fcfs
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.topo import Topo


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


@pytest.mark.parametrize("kind", [Fcfs, Backfill, Topo])
def test_all_jobs_run_around_random_windows(kind):
    for seed in range(30):
        rng, harness = random.Random(seed), Harness(kind(), cluster(4, cores=2))
        for _ in range(20):
            if rng.random() < 0.2:
                start = harness.now + rng.randint(1, 60)
                harness.maintain(rng.choice(["0", "1-2", "0-3"]), start, start + rng.randint(1, 60))
            limit_s = rng.choice([0, 10, 40])
            harness.submit(rng.randint(1, 40), slots=rng.randint(1, 8), duration_s=limit_s)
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
