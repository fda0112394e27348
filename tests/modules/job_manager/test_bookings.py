import pytest

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, Shape
from fluxres.model.allocation import shares
from fluxres.model.constraint import parse_query
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.modules.job_manager.sched.grants import check_no_excess, check_suits

GB = 2**30


def on(rank, cores, gpus="", memory_gb=0):
    ranks = IdSet.parse(str(rank))
    nodes = Nodes(ranks, Hostlist.parse(f"n[{rank}]"))
    shape = Shape(IdSet.parse(cores), IdSet.parse(gpus))
    return ResourceSet(nodes, {shape: ranks}, memory={memory_gb * GB: ranks} if memory_gb else {})


CLUSTER = on("0-2", "0-3", "0-1", 32)
BUSY = on(0, "0", "0", 20)


def check(bookings, grant, **demand):
    whole = CLUSTER.select(grant.ranks)
    check_suits(Demand(**demand), grant, whole, {"drained": IdSet([2])})
    bookings.check_free(shares(grant), shares(whole))


@pytest.mark.parametrize(
    ("grant", "demand", "text"),
    [
        (on(3, "0"), {}, "there is no rank 3"),
        (on(2, "0"), {}, "rank 2: drained"),
        (on(0, "3-4"), {}, "rank 0 has no core 4"),
        (on(0, "1", "2"), {}, "rank 0 has no GPU 2"),
        (on(0, "0-1"), {}, "core 0 of rank 0 is busy"),
        (on(0, "1", "0"), {}, "GPU 0 of rank 0 is busy"),
        (on(0, "1", "", 13), {}, "13G of memory on rank 0, where 12G is free"),
        (on(0, "1"), {"memory_bytes": GB}, "too few"),
        (on(0, "1"), {"slots": 2}, "too few"),
        (ResourceSet(), {}, "too few"),
        (on(1, "0-1"), {"slots": 2, "nodes": 2}, "the job asks for 2"),
        (on(1, "0-3"), {"nodes": 1, "exclusive": True}, "whole nodes"),
        (on(1, "0"), {"constraint": parse_query("host:n0")}, "rules out rank 1"),
    ],
)
def test_a_bad_grant_is_refused(grant, demand, text):
    bookings = Bookings()
    bookings.book(1, BUSY)
    with pytest.raises(InputError, match=text):
        check(bookings, grant, **demand)


@pytest.mark.parametrize(
    ("grant", "demand"),
    [
        (on(1, "0-1"), {}),
        (on(1, "0", "0"), {}),
        (on(1, "0", "", 1), {}),
        (on(1, "0", "", 2), {"memory_bytes": GB}),
        (on(1, "0-2"), {"cores": 2}),
        (on("0-1", "1"), {}),
        (on("0-1", "1-2"), {"slots": 2, "nodes": 2}),
    ],
)
def test_a_grant_of_more_than_the_job_asks_for_is_refused(grant, demand):
    check(Bookings(), grant, **demand)
    with pytest.raises(InputError, match="more than the job asks for"):
        check_no_excess(Demand(**demand), grant)


def test_grants_add_up_and_are_given_back_one_by_one():
    bookings, rest = Bookings(), on(0, "1-3", "1", 12)
    bookings.book(1, BUSY)
    check(bookings, rest)
    bookings.book(2, rest)
    assert bookings.allocated(CLUSTER) == on(0, "0-3", "0-1", 32)
    assert bookings.release(1) == BUSY
    assert bookings.allocated(CLUSTER) == rest
    bookings.release(2)
    assert not bookings.allocated(CLUSTER).ranks
