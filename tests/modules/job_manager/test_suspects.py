"""Sweeps on a model cluster in virtual time, with sick nodes and with broken scripts."""

import heapq
import random

import pytest

from fluxres.model import IdSet
from fluxres.modules.job_manager.suspects import Kind, Suspects

OWNER = 0


def sweep(fails, *, jobs=400, nodes=8, cores=1, users=(OWNER,), duration_s=1.0):
    """`fails(job, rank)` says which runs fail at once. Returns the sick ranks, and the failures."""
    now, queue, running, failures = 0.0, list(range(jobs))[::-1], [], 0
    suspects = Suspects(OWNER, lambda kind: IdSet(run[1] for run in running if run[3] == kind))
    while queue or running:
        for rank in IdSet.below(nodes) - suspects.held - IdSet(suspects.sick):
            while queue and sum(run[1] == rank for run in running) < cores:
                kind = Kind(users[(job := queue.pop()) % len(users)], "script")
                end = now + (0.01 if fails(job, rank) else duration_s + job % 7 / 100)
                heapq.heappush(running, (end, rank, now, kind, fails(job, rank)))
        if running:
            now, rank, start, kind, has_failed = heapq.heappop(running)
            failures += has_failed
            if has_failed:
                suspects.on_failure(kind, rank, start, now)
            else:
                suspects.on_success(kind, IdSet([rank]), start)
        else:
            now += 1
        suspects.end_holds(now, lambda kind: bool(queue or running))
    return sorted(suspects.sick), failures


@pytest.mark.parametrize(
    ("sick", "keys", "most_lost"),
    [
        ([2], {"jobs": 60, "nodes": 4}, 9),
        ([0], {"nodes": 2}, 9),
        ([1, 5], {}, 18),
        ([3], {"cores": 4}, 20),
        ([3], {"users": (1001, 1002)}, 30),
        ([3], {"duration_s": 600}, 40),
    ],
)
def test_a_sick_node_is_found_before_it_has_eaten_the_queue(sick, keys, most_lost):
    found, failures = sweep(lambda job, rank: rank in sick, **keys)
    assert found == sick and failures <= most_lost


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize(
    "fails",
    [
        lambda job, rank: True,
        lambda job, rank: job >= 7,
        lambda job, rank: job % 2,
        lambda job, rank: 100 <= job < 103,
        lambda job, rank: 100 <= job < 150,
        lambda job, rank: job % 20 < 3,
        lambda job, rank: job % 11 < 3,
    ],
)
def test_a_script_that_fails_by_its_input_makes_no_node_sick(fails, cores):
    assert sweep(fails, cores=cores)[0] == []


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.9])
def test_nor_does_one_that_fails_at_random(share):
    for seed in range(10):
        broken = set(random.Random(seed).sample(range(400), int(400 * share)))
        assert sweep(lambda job, rank, broken=broken: job in broken, nodes=2 + seed)[0] == []


def test_one_guest_cannot_drain_a_node_even_on_purpose():
    assert sweep(lambda job, rank: rank == 3, users=(1001,))[0] == []


def test_a_broken_sweep_on_a_large_cluster_is_soon_left_alone():
    asked = []
    suspects, kind = Suspects(OWNER, lambda kind: asked.append(kind) or IdSet()), Kind(0, "x")
    for job in range(20_000):
        suspects.on_failure(kind, job % 40, job, job + 0.01)
    assert len(asked) <= 20 and not suspects.held
