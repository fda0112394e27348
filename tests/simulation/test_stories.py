"""Orders of faults that random schedules meet too rarely. The same invariants judge them."""

import asyncio
import signal

import pytest

from fluxres.model.constraint import parse_query
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from tests.simulation.attached import Attached
from tests.simulation.cluster import REATTACH_S
from tests.simulation.faults import Faults
from tests.simulation.local import Client
from tests.simulation.machine import CORES
from tests.simulation.schedule import run_schedule
from tests.simulation.users import Users


async def submit(cluster, name, nodes, cores=CORES, pools=(), seconds="20", on=None, **request):
    demand, command = Demand(nodes, cores, nodes=nodes), (name, seconds, "0", "ignore", "0")
    if on:
        demand = demand._replace(constraint=parse_query(f"host:n{on.rank}"))
    spec = Jobspec(demand, command, nodes, cwd="/", pools=pools, grace_s=20)
    async with Client(cluster.nodes[0]) as client:
        request["jobspec"] = encode_jobspec(spec)
        return (await client.rpc("job-manager.submit", request))["id"]


async def fill(cluster, history, seconds="200"):
    """Start a job on every core. Returns the last node."""
    await asyncio.sleep(4)
    await submit(cluster, "first", len(cluster.nodes), seconds=seconds)
    await asyncio.sleep(2)
    assert len(history.tasks) == len(cluster.nodes)
    return cluster.nodes[-1]


async def a_rank_returns_while_its_failed_job_is_dying(cluster, history):
    node = await fill(cluster, history)
    history.endangered.add(node.rank)
    await submit(cluster, "second", len(cluster.nodes))
    cluster.network.partitions.append({node.rank})
    while 1 in cluster.module("jobs").jobs.active:
        await asyncio.sleep(0.1)
    node.process.kill()  # Its shell has not heard of the end, as it is cut off too.
    cluster.network.partitions.clear()
    node.start()


async def a_node_and_rank_0_reboot_as_the_clock_steps_back(cluster, history):
    both = cluster.nodes[0], await fill(cluster, history)
    for node in both:
        history.endangered.add(node.rank)
        node.cut_power()
    await asyncio.sleep(1)
    for node in both:
        node.clock.error_s -= 60
        node.start()


async def a_broker_and_its_shell_are_killed(cluster, history):
    await asyncio.sleep(4)
    await submit(cluster, "first", 1, on=(node := cluster.nodes[-1]))
    await asyncio.sleep(1)
    history.endangered.add(node.rank)
    node.process.kill()
    for shell in list(node.shells.values()):
        shell.kill(2.0)
    node.start()


async def a_broker_stays_away(cluster, history):
    node = await fill(cluster, history)
    history.endangered.add(node.rank)
    node.process.kill()
    await asyncio.sleep(REATTACH_S + 30)
    assert not node.shells and not cluster.module("jobs").jobs.active
    node.start()


async def every_broker_is_away_as_the_job_ends(cluster, history):
    await fill(cluster, history, seconds="5")
    for node in cluster.nodes:
        node.process.kill()
    await asyncio.sleep(10)
    for node in cluster.nodes:
        node.start()


async def a_broker_dies_before_it_hears_of_the_job(cluster, history):
    await asyncio.sleep(4)
    (node := cluster.nodes[-1]).process.pause()
    await submit(cluster, "first", 1, on=node)
    await asyncio.sleep(1)
    node.process.kill()
    node.start()


async def a_broker_dies_before_its_ended_jobs_output_is_read(cluster, history):
    await asyncio.sleep(4)
    node = cluster.nodes[-1]
    id_ = await submit(cluster, "first", 1, seconds="1", on=node, mode="attached", stdin=True)
    await asyncio.sleep(2.5)
    node.process.kill()
    cluster.world.after(3, node.start)
    await Attached(cluster.nodes[0], history, id_, "first").follow(through_rank_0=True)


async def a_broker_dies_as_a_job_ends(cluster, history):
    await asyncio.sleep(4)
    node = cluster.nodes[-1]
    id_ = await submit(cluster, "first", 1, seconds="3", on=node, mode="attached", stdin=True)
    cluster.world.after(2, node.process.kill)
    cluster.world.after(8, node.start)
    await Attached(node, history, id_, "first").follow(through_rank_0=False)


async def a_broker_dies_after_a_signal(cluster, history):
    node = await fill(cluster, history, seconds="10")
    history.signals["first"] += 1
    async with Client(cluster.nodes[0]) as client:
        await client.rpc("job-manager.kill", {"id": 1, "signum": signal.SIGUSR1})
    await asyncio.sleep(1)
    node.process.kill()
    node.start()


async def a_month_of_operations(cluster, history):
    """The events of tests/cluster/scenario.py."""
    faults, users = Faults(cluster, history), Users(cluster, history)
    await fill(cluster, history, seconds="25")
    stream = cluster.world.outside.spawn(users.run(40, only_submit=True))
    await faults.restart_in_turn()
    for node in (cluster.nodes[1], cluster.nodes[0]):
        node.process.kill()
        await asyncio.sleep(2)
        node.start()
    await asyncio.sleep(2)
    await faults.fail_disk()
    await faults.roll()
    await stream
    history.endangered.clear()  # No job may have failed.


async def rank_0_restarts_while_a_job_waits_for_an_item(cluster, history):
    if cluster.has_pools:
        await asyncio.sleep(4)
        for name in ("first", "second"):
            await submit(cluster, name, len(cluster.nodes), 1, (("licence", 1),))
        await asyncio.sleep(1)
        cluster.nodes[0].process.kill()
        cluster.nodes[0].start()


@pytest.mark.parametrize(
    ("story", "result"),
    [
        (a_rank_returns_while_its_failed_job_is_dying, "failed"),
        (a_node_and_rank_0_reboot_as_the_clock_steps_back, "failed"),
        (a_broker_and_its_shell_are_killed, "failed"),
        (a_broker_stays_away, "failed"),
        (every_broker_is_away_as_the_job_ends, "completed"),
        (a_broker_dies_before_it_hears_of_the_job, "completed"),
        (a_broker_dies_before_its_ended_jobs_output_is_read, "completed"),
        (a_broker_dies_as_a_job_ends, "completed"),
        (a_broker_dies_after_a_signal, "completed"),
        (a_month_of_operations, "completed"),
    ],
)
def test_the_job_ends_as_it_should_and_every_invariant_holds(story, result):
    for seed in range(3):
        outcome = run_schedule(seed, story)
        assert outcome.violation is None, "\n".join(outcome.trace)
        assert any(f"first {result}" in line for line in outcome.trace), "\n".join(outcome.trace)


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
