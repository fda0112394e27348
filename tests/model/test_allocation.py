import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, Shape
from fluxres.model.allocation import Share, count_tasks, divide, shares, unallocated
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.model.shell_options import PerResource


def share(cores, gpus="", memory_bytes=0):
    return Share(IdSet.parse(cores), IdSet.parse(gpus), memory_bytes)


def place_tasks(demand, tasks, grant, per=None):
    counts = count_tasks(demand, tasks, grant, per)
    return {rank: divide(demand, grant[rank], count, per) for rank, count in counts.items()}


def resources(by_rank):
    ranks = IdSet(by_rank)
    return ResourceSet(
        Nodes(ranks, Hostlist.parse(f"n[{ranks}]")),
        {Shape(one.cores, one.gpus): IdSet([rank]) for rank, one in by_rank.items()},
        memory={s.memory_bytes: IdSet([rank]) for rank, s in by_rank.items() if s.memory_bytes},
    )


def test_each_task_gets_one_slot_with_the_ids_of_the_grant():
    placed = place_tasks(Demand(2, cores=2, gpus=1), 2, {5: share("1,4-6", "2,7")})
    assert placed == {5: [share("1,4", "2"), share("5-6", "7")]}


def test_tasks_are_spread_evenly_over_the_nodes_asked_for():
    placed = place_tasks(Demand(6, nodes=3), 4, dict.fromkeys(range(3), share("0-1")))
    assert [len(tasks) for tasks in placed.values()] == [2, 1, 1]


def test_a_whole_node_is_shared_out_among_its_tasks():
    placed = place_tasks(Demand(2, nodes=1, exclusive=True), 2, {0: share("0-7", "0-1")})
    assert placed == {0: [share("0-3", "0"), share("4-7", "1")]}


@pytest.mark.parametrize(
    ("demand", "grant"),
    [
        (Demand(1), {}),
        (Demand(1, cores=2), {0: share("0"), 1: share("0")}),
        (Demand(1, gpus=1), {0: share("0")}),
        (Demand(2, memory_bytes=10), {0: share("0-1", "", 19)}),
        (Demand(2, nodes=2), {0: share("0-1")}),
        (Demand(4, nodes=2), {0: share("0-2"), 1: share("0")}),
    ],
)
def test_a_grant_that_does_not_hold_the_demand_is_refused(demand, grant):
    with pytest.raises(InputError):
        place_tasks(demand, demand.slots, grant)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 3), st.data())
def test_every_task_is_placed_on_cores_of_its_own(slots, cores, data):
    grant = {rank: Share(IdSet.below(count * cores)) for rank, count in enumerate(slots)}
    tasks = data.draw(st.integers(1, sum(slots)))
    placed = place_tasks(Demand(sum(slots), cores), tasks, grant)
    used = {(rank, core) for rank in placed for task in placed[rank] for core in task.cores}
    assert sum(map(len, placed.values())) == tasks and len(used) == tasks * cores
    assert all(core in grant[rank].cores for rank, core in used)


def test_what_is_left_over_lacks_the_ids_and_memory_taken():
    whole = resources({0: share("0-3", "0", 100), 1: share("0", "", 50), 2: share("0-1")})
    taken = resources({0: share("1-2", "0", 30), 1: share("0", "", 1)})
    assert shares(unallocated(whole, taken)) == {0: share("0,3", "", 70), 2: share("0-1")}


@pytest.mark.parametrize(
    ("per", "tasks"),
    [
        (PerResource("node"), [share("4-5", "1")]),
        (PerResource("node", 2), [share("4", "1"), share("5", "1")]),
        (PerResource("core", 2), [share(core, "1") for core in "4455"]),
    ],
)
def test_tasks_per_resource_share_out_what_each_rank_has(per, tasks):
    grant = dict.fromkeys([0, 3], share("4-5", "1"))
    assert place_tasks(Demand(4), 4, grant, per) == {0: tasks, 3: tasks}
