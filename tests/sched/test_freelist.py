import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import IdSet, Shape
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.sched import Job, bitset
from fluxres.sched.capacity import BitSlicedIndex
from fluxres.sched.freelist import FreeList
from fluxres.sched.harness import cluster
from fluxres.sched.queue import Queue


def free_list(resources):
    free = FreeList()
    free.set_resources(resources, resources.ranks)
    free.set_up(resources.ranks)
    return free


@given(st.sets(st.integers(0, 200)), st.integers(0, 50))
def test_bits_behave_as_sets(ids, count):
    value = bitset.from_ids(ids)
    assert value == bitset.from_idset(IdSet(ids))
    assert list(bitset.ids(value)) == list(bitset.to_idset(value)) == sorted(ids)
    assert list(bitset.ids(bitset.lowest(value, count))) == sorted(ids)[:count]


@given(st.lists(st.integers(0, 70), min_size=1), st.integers(1, 150))
def test_a_column_compares_all_ranks_at_once(numbers, bound):
    index, every = BitSlicedIndex(), (1 << len(numbers)) - 1
    index.change(every, 0, 33)
    index.at_least(bound)
    for rank, number in enumerate(numbers):
        index.change(1 << rank, 33, number)

    def where(test):
        return bitset.from_ids(rank for rank, number in enumerate(numbers) if test(number))

    assert index.at_least(bound) == where(lambda n: n >= bound)
    assert index.smallest(every) == where(lambda n: n == min(numbers))
    assert index.largest(every) == where(lambda n: n == max(numbers))


@pytest.mark.parametrize("seed", range(10))
def test_find_agrees_with_the_test_of_feasibility(seed):
    rng = random.Random(seed)
    resources = cluster(100, cores=1)._replace(
        shapes={
            Shape(IdSet.below(8), IdSet.below(2)): IdSet(range(0, 100, 2)),
            Shape(IdSet.below(3)): IdSet(range(1, 100, 2)),
        },
        memory={size: IdSet([rank]) for rank, size in enumerate(rng.sample(range(1, 999), 90))},
    )
    free = free_list(resources)
    for _ in range(30):
        nodes = rng.choice([0, 0, rng.randint(1, 70)])
        slots = nodes * rng.randint(1, 3) or rng.randint(1, 200)
        demand = Demand(
            slots, rng.randint(1, 3), rng.randint(0, 1), rng.choice([0, 99, 300]), nodes
        )
        job, fits = Job(1, demand), not shortfall(demand, resources)
        assert (free.find(job) is not None) == free.could_fit(job) == fits


def test_unknown_memory_satisfies_no_demand():
    free = free_list(cluster(cores=4))
    assert free.find(Job(1, Demand(memory_bytes=1))) is None
    assert free.find(Job(1, Demand(nodes=1, exclusive=True))).memory == {}


def test_find_keeps_to_the_given_ranks():
    free = free_list(cluster(4, cores=2))
    free.book(1, placement := free.find(Job(1, Demand(3)), among=IdSet([2, 3])))
    assert (str(placement), str(placement.hosts)) == ("rank2/core[0-1] rank3/core0", "n[2-3]")
    assert free.idle == IdSet([0, 1])


@pytest.mark.parametrize("first_to_end", [1, 2])
def test_a_core_that_was_booked_twice_is_free_when_both_have_ended(first_to_end):
    resources, job = cluster(cores=1), Job(3, Demand())
    free = free_list(resources)
    free.book(1, resources)
    free.book(2, resources)
    free.release(first_to_end)
    assert free.find(job) is None
    free.release(3 - first_to_end)
    assert free.find(job) == resources


def test_a_job_may_hold_a_rank_before_it_is_known_and_after_it_is_removed():
    resources, free = cluster(cores=2), FreeList()
    free.book(1, cluster(cores=1))
    free.set_resources(resources, resources.ranks)
    free.set_up(resources.ranks)
    assert str(free.find(Job(2, Demand()))) == "rank0/core1"
    free.set_resources(resources.select(IdSet()), resources.ranks)
    free.release(1)
    assert free.find(Job(2, Demand())) is None


@pytest.mark.parametrize("seed", range(10))
def test_the_queue_keeps_its_order_while_jobs_are_taken_from_it(seed):
    rng, queue = random.Random(seed), Queue()
    jobs = [Job(i, Demand(rng.randint(1, 4)), 0, rng.randint(0, 2)) for i in range(60)]
    for job in rng.sample(jobs, len(jobs)):
        queue.add(job)
    jobs.sort(key=lambda job: (-job.priority, job.id))
    assert list(queue) == jobs
    stay, stuck, expected = set(rng.sample(range(60), 8)), set(), []
    for job in jobs:
        expected += [] if job.demand in stuck else [job]
        stuck |= {job.demand} if job.id in stay else set()
    seen = []
    for job in queue.distinct():
        seen.append(job)
        if job.id not in stay:
            queue.remove(job.id)
    assert seen == expected
    assert list(queue) == [job for job in jobs if job.id in stay or job not in seen]
