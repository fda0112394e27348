"""What the shipped schedulers promise. The harness fails on any double booking."""

import math
import random

import pytest

from fluxres.model import IdSet
from fluxres.model.priority import priority_of
from fluxres.model.size import parse_size
from fluxres.sched.backfill import MAX_PASSED_OVER
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import SHIPPED, load

each_shipped = pytest.mark.parametrize("name", SHIPPED)
backfilling = pytest.mark.parametrize("name", ["backfill", "topo"])


def times(harness, *jobs):
    return [harness.starts[job].time if job in harness.starts else None for job in jobs]


def random_demand(rng):
    nodes = rng.choice([0, 0, 0, 1, 2, 3])
    return {
        "nodes": nodes,
        "slots": nodes * rng.randint(1, 2) or rng.choice([1, 1, 2, 6]),
        "cores": rng.choice([1, 1, 2, 3]),
        "gpus": rng.choice([0, 0, 1]),
        "memory": rng.choice(["", "10M", "7G", "15G"]),
        "exclusive": bool(nodes) and rng.random() < 0.3,
        "requires": rng.choice(["", "", "fast", "-rank:1"]),
    }


def four_nodes():
    resources = cluster(4, cores=8, gpus=2, memory="32G", sockets=2)
    return resources._replace(properties={"fast": IdSet([0, 2, 3])})


@each_shipped
@pytest.mark.parametrize("seed", range(8))
def test_every_job_runs_through_drains_and_cancels(name, seed):
    rng, harness = random.Random(seed), Harness(plugin := load(name), four_nodes())
    jobs, canceled = [], set()
    for _ in range(120):
        limit_s, priority = rng.choice([0, 0, 10, 30]), rng.choice([16, 16, 16, 20])
        demand = random_demand(rng)
        jobs.append(
            harness.submit(rng.randint(1, 20), duration_s=limit_s, priority=priority, **demand)
        )
        if rng.random() < 0.15:
            rng.choice([harness.drain, harness.undrain])(str(rng.randrange(4)))
        if rng.random() < 0.1:
            canceled.add(job := rng.choice(jobs))
            harness.cancel(job)
        harness.advance(rng.choice([0, 1, 5]))
    harness.undrain("0-3")
    harness.run()
    assert set(harness.starts) >= set(jobs) - canceled
    assert plugin.free.idle == IdSet.below(4)


@backfilling
@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("limits_s", [[0], [20], [0, 20, 40]], ids=["none", "all", "mixed"])
def test_no_flow_of_later_jobs_starves_the_head(name, seed, limits_s):
    rng, harness = random.Random(seed), Harness(load(name), four_nodes())
    for _ in range(20):
        harness.submit(rng.randint(1, 20), cores=rng.randint(1, 2), duration_s=rng.choice(limits_s))
    harness.advance()
    head = harness.submit(1, priority=20, **random_demand(rng))
    while head not in harness.starts and harness.now < 100:
        for _ in range(3):
            limit_s, memory = rng.choice(limits_s), rng.choice(["10M", "7G"])
            harness.submit(rng.randint(1, 20), duration_s=limit_s, memory=memory)
        harness.advance(1)
    assert harness.starts[head].time <= (20 if limits_s == [20] else 64)


@each_shipped
@pytest.mark.parametrize("seed", range(2))
def test_large_jobs_among_small_ones_on_32_gigabytes(name, seed):
    rng, harness = random.Random(seed), Harness(load(name), cluster(cores=16, memory="32G"))
    large, small = [], {}
    for second in range(300):
        if second % 50 == 0:
            large += [harness.submit(20, memory="15G") for _ in range(4)]
        small |= {harness.submit(rng.randint(1, 3), memory="10M"): second for _ in range(4)}
        harness.advance(1)
        reserved = sum(harness.starts[job].placement.memory_bytes for job in harness.running)
        assert reserved <= parse_size("32G")
    harness.run()
    waits = [harness.starts[job].time - 50 * (place // 4) for place, job in enumerate(large)]
    longest_small_wait = max(harness.starts[job].time - came for job, came in small.items())
    assert max(waits) <= 30
    is_strict = name in ("fcfs", "conservative")  # The latter can promise nothing without limits.
    assert longest_small_wait >= 20 if is_strict else longest_small_wait <= 1


@backfilling
@pytest.mark.parametrize("expiration", [0, 10_000])
@pytest.mark.parametrize("run_s", [7, 30, 45, 1000])
def test_small_jobs_do_not_eat_the_memory_that_the_head_needs(name, expiration, run_s):
    harness = Harness(load(name), cluster(cores=64, memory="32G")._replace(expiration=expiration))
    harness.submit(100, memory="20G")
    head = harness.submit(1, memory="25G")
    for _ in range(100):
        harness.submit(run_s, memory="1G")
        harness.advance(1)
    assert times(harness, head) == [100]
    assert len(harness.starts) >= 2 + 7 * max(100 // run_s, 1)


@backfilling
@pytest.mark.parametrize("daemon_first", [True, False])
def test_the_head_does_not_wait_for_a_job_that_never_ends(name, daemon_first):
    harness = Harness(load(name), cluster(cores=8))
    order = [(math.inf, 4), (1, 1), (2, 1), (3, 1), (4, 1)]
    for run_s, cores in order if daemon_first else reversed(order):
        harness.submit(run_s, cores=cores)
    head = harness.submit(1, cores=4)
    for _ in range(200):
        harness.submit(4)
    harness.run()
    assert harness.starts[head].time <= 16


@backfilling
def test_a_job_that_ends_in_time_may_use_what_is_reserved(name):
    harness = Harness(load(name), cluster(cores=4))
    harness.submit(cores=2, duration_s=100)
    head = harness.submit(10, cores=4)
    jobs = [harness.submit(10, duration_s=limit_s) for limit_s in (101, 0, 100)]
    harness.run()
    assert times(harness, head, *jobs) == [100, 110, 110, 0]
    assert "first in line" in harness.reasons[head]


@backfilling
def test_a_reservation_moves_up_when_a_job_ends_early(name):
    harness = Harness(load(name), cluster(cores=3))
    harness.submit(cores=1, duration_s=20)
    harness.submit(10, cores=1, duration_s=1000)
    head = harness.submit(1, cores=3)
    for _ in range(20):
        harness.submit(15, duration_s=15)
    harness.run()
    assert times(harness, head) == [20]


@backfilling
def test_a_job_that_the_up_ranks_cannot_hold_blocks_nothing(name):
    harness = Harness(load(name), cluster(2, cores=1))
    harness.drain("n1")
    wide, narrow = harness.submit(1, nodes=2), harness.submit(1)
    harness.advance(5)
    harness.undrain("n1")
    harness.run()
    assert times(harness, wide, narrow) == [5, 0]


@backfilling
def test_a_reservation_leaves_a_drained_rank(name):
    harness = Harness(load(name), cluster(2, cores=2))
    harness.submit(duration_s=10, requires="rank:0")
    harness.submit(duration_s=20, requires="rank:1")
    head = harness.submit(1, cores=2)
    harness.submit(requires="rank:0")
    harness.advance()
    harness.drain("0")
    harness.submit()
    harness.run()
    assert times(harness, head) == [20]


@backfilling
def test_equal_jobs_do_not_count_against_the_look_ahead(name):
    harness = Harness(load(name), cluster(cores=8, gpus=1))
    for _ in range(2 * MAX_PASSED_OVER):
        harness.submit(gpus=1)
    for _ in range(10):
        harness.submit()
    harness.advance()
    assert len(harness.running) == 8


@each_shipped
def test_equal_jobs_fill_every_core_by_priority(name):
    harness = Harness(load(name), cluster(cores=100))
    jobs = [harness.submit(10) for _ in range(499)]
    urgent = harness.submit(10, priority=17)
    harness.run()
    assert list(harness.starts) == [urgent, *jobs]
    assert times(harness, urgent, *jobs) == [10 * (place // 100) for place in range(500)]


def seasoned(name="backfill", cores=4):
    """A harness whose scheduler has seen user 1 run for 10 s, and user 2 for 1,000 s."""
    harness = Harness(load(name), cluster(cores=cores))
    for userid, run_s in [(1, 10), (2, 1000)]:
        harness.submit(run_s, duration_s=2000, userid=userid)
    harness.run()
    return harness


@pytest.mark.parametrize(
    ("first", "second", "is_overtaken"),
    [
        ({"userid": 2}, {"userid": 1}, True),
        ({"userid": 1}, {"userid": 2}, False),
        ({"userid": 3}, {"userid": 3, "duration_s": 100}, True),
        ({"userid": 2, "priority": 17}, {"userid": 1}, False),
        ({"priority": priority_of(16, 0.2)}, {"userid": 3, "priority": priority_of(16, 0.8)}, True),
        (
            {"userid": 1, "priority": priority_of(16, 0.4)},
            {"userid": 2, "priority": priority_of(16, 0.6)},
            False,
        ),
        ({"userid": 2, "priority": priority_of(17, 0)}, {"priority": priority_of(16, 1)}, False),
    ],
)
def test_the_default_prefers_urgent_jobs_and_then_those_it_expects_to_be_short(
    first, second, is_overtaken
):
    harness = seasoned()
    jobs = [harness.submit(50, cores=4, **{"duration_s": 2000} | own) for own in (first, second)]
    harness.run()
    assert list(harness.starts)[2:] == (jobs[::-1] if is_overtaken else jobs)


@pytest.mark.parametrize(("name", "overdue_s"), [("backfill", 500), ("backfill,patience_s=1m", 60)])
def test_short_jobs_overtake_a_long_one_only_until_it_is_overdue(name, overdue_s):
    harness = seasoned(name)
    long = harness.submit(cores=4, duration_s=2000, userid=2)
    for _ in range(100):
        harness.submit(10, cores=4, duration_s=20, userid=1)
        harness.submit(10, cores=4, duration_s=20, userid=1)
        harness.advance(10)
    assert harness.starts[long].time == 1000 + overdue_s


@pytest.mark.parametrize(("has_past", "most_s"), [(False, 1), (True, 300)])
def test_under_fair_share_a_long_limit_does_not_lose_to_a_heavy_users_short_jobs(has_past, most_s):
    harness = Harness(load("backfill"), cluster(cores=2))
    light = {"duration_s": 86400, "userid": 2, "priority": priority_of(16, 0.8)}
    if has_past:
        harness.submit(50_000, **light)
        harness.run()
    for _ in range(1000):
        harness.submit(1, duration_s=86400, userid=1, priority=priority_of(16, 0.27))
    harness.advance(2)
    job, came = harness.submit(1, **light), harness.now
    harness.run()
    assert harness.starts[job].time - came <= most_s


def test_easy_may_delay_the_second_job_and_conservative_may_not():
    def starts(name):
        harness = Harness(load(name), cluster(4, cores=1))
        shapes = [(3, 100), (2, 100), (4, 100), (1, 250), (1, 100)]
        jobs = [harness.submit(slots=slots, duration_s=limit_s) for slots, limit_s in shapes]
        harness.run()
        return times(harness, *jobs)

    assert starts("easy") == [0, 100, 250, 0, 100]
    assert starts("conservative") == [0, 100, 200, 300, 0]
    assert starts("conservative,depth=1") == starts("fcfs")


@pytest.mark.parametrize("seed", range(5))
def test_conservative_keeps_its_promises(seed):
    rng, harness = random.Random(seed), Harness(plugin := load("conservative"), cluster(8, cores=1))
    promised = {}
    for _ in range(100):
        limit_s = rng.randint(1, 50)
        job = harness.submit(rng.randint(1, limit_s), slots=rng.randint(1, 8), duration_s=limit_s)
        harness.advance()
        promised[job] = plugin.promised.get(job, harness.now)
        harness.advance(rng.randint(0, 9))
    harness.run()
    assert all(harness.starts[job].time <= time for job, time in promised.items())
