"""Orders of faults that random schedules meet too rarely. The same invariants judge them."""

import asyncio

import pytest

from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from tests.simulation.cluster import CORES
from tests.simulation.local import Client
from tests.simulation.schedule import run_schedule


async def submit(cluster, name, nodes, cores=CORES, pools=(), seconds="20"):
    demand, command = Demand(nodes, cores, nodes=nodes), (name, seconds, "0", "ignore")
    spec = Jobspec(demand, command, nodes, cwd="/", pools=pools)
    async with Client(cluster.nodes[0]) as client:
        await client.rpc("job-manager.submit", {"jobspec": encode_jobspec(spec)})


async def fill(cluster, history):
    """Start a job on every core. Returns the last node, on which faults may now fail it."""
    await asyncio.sleep(4)
    await submit(cluster, "first", len(cluster.nodes))
    await asyncio.sleep(1)
    assert len(history.tasks) == len(cluster.nodes)
    history.endangered.add(cluster.nodes[-1].rank)
    return cluster.nodes[-1]


async def a_rank_returns_while_its_failed_job_is_dying_elsewhere(cluster, history):
    node = await fill(cluster, history)
    await submit(cluster, "second", len(cluster.nodes))
    cluster.network.partitions.append({node.rank})
    while not cluster.module("jobs")._manager.table.active[1].ending:
        await asyncio.sleep(0.1)
    cluster.network.partitions.clear()
    cluster.network.retransmit()


async def a_node_and_rank_0_restart_as_the_clock_steps_back(cluster, history):
    both = cluster.nodes[0], await fill(cluster, history)
    for node in both:
        node.process.kill()
    await asyncio.sleep(1)
    for node in both:
        node.clock_error_s -= 60
        node.start()


async def rank_0_restarts_while_a_job_waits_for_an_item(cluster, history):
    if cluster.has_pools:
        await asyncio.sleep(4)
        for name in ("first", "second"):
            await submit(cluster, name, len(cluster.nodes), 1, (("licence", 1),))
        await asyncio.sleep(1)
        history.endangered.add(0)
        cluster.nodes[0].process.kill()
        cluster.nodes[0].start()


@pytest.mark.parametrize(
    "story",
    [
        a_rank_returns_while_its_failed_job_is_dying_elsewhere,
        a_node_and_rank_0_restart_as_the_clock_steps_back,
    ],
)
def test_the_job_fails_and_nothing_is_booked_twice(story):
    for seed in range(5):
        outcome = run_schedule(seed, story)
        assert outcome.violation is None, "\n".join(outcome.trace)
        assert any("first failed" in line for line in outcome.trace)


def test_rank_0_stops_while_one_drain_is_written_and_another_waits():
    async def story(cluster, history):
        await asyncio.sleep(4)
        node, cluster.disk.slowest_s = cluster.nodes[0], 5.0
        async with Client(node) as client:
            drains = []
            for targets in "12":
                drain = client.rpc("resource.drain", {"targets": targets})
                drains.append(asyncio.create_task(drain))
                await asyncio.sleep(0.0002)
            node.process.call_soon(lambda: node.broker.stop(whole_tree=False))
            await asyncio.gather(*drains)
        cluster.disk.slowest_s = 0.02

    for seed in range(3):
        outcome = run_schedule(seed, story)
        assert outcome.violation is None, "\n".join(outcome.trace)
        assert any("rank 0    exits" in line for line in outcome.trace)


def test_a_provider_that_is_silent_for_its_ttl_costs_only_the_running_job():
    async def story(cluster, history):
        if cluster.has_pools:
            await asyncio.sleep(4)
            for name, seconds in [("first", "999"), ("second", "1")]:
                await submit(cluster, name, 1, 1, (("rig", 2),), seconds)
            await asyncio.sleep(10)
            cluster.lab.outages, cluster.lab.may_lose = 1, True
            await asyncio.sleep(130)
            cluster.lab.outages = 0

    outcomes = (run_schedule(seed, story) for seed in range(99))
    outcome = next(outcome for outcome in outcomes if "second" in str(outcome.trace))
    assert outcome.violation is None, "\n".join(outcome.trace)
    first, second = (line for line in outcome.trace if " result " in line)
    assert "first failed lost rig:" in first and "not renewed for 2m" in first
    assert "second completed" in second
