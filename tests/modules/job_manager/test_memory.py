"""A few large jobs among many small ones, on one node."""

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, row, rows, submit

SMALL, LARGE, NODE = 10 * 2**20, 15 * 2**30, 32 * 2**30


def start(instance, sched):
    return instance("--sched", sched, *nodes(cores="0-15", memory="32G")).client()


def peak(jobs, key):
    changes = sorted(
        change for job in jobs for change in [(job["t_start"], job[key]), (job["t_end"], -job[key])]
    )
    level = most = 0
    for _, change in changes:
        level += change
        most = max(most, level)
    return most


@pytest.mark.parametrize("sched", ["fcfs", "backfill"])
def test_large_jobs_run_amid_a_steady_flow_and_memory_is_never_overbooked(instance, sched):
    client, large = start(instance, sched), []

    def top_up():
        if client.rpc("job-manager.stats-get")["active_jobs"] < 40:
            submit(client, "sleep 0.05", cc="1-20", memory_bytes=SMALL)
            if len(large) < 8:
                large.extend(submit(client, "sleep 0.1", memory_bytes=LARGE) for _ in range(4))
        return len(large) == 8 and all(row["t_end"] for row in rows(client) if row["id"] in large)

    wait_for(top_up)
    jobs = await_all(client)
    assert {job["state"] for job in jobs} == {"completed"}
    assert 2 * LARGE <= peak(jobs, "memory_bytes") <= NODE
    assert peak(jobs, "ncores") <= 16


def test_backfill_uses_what_a_waiting_large_job_leaves(instance, gate):
    client = start(instance, "backfill")
    submit(client, gate.script, cc="1-2", memory_bytes=LARGE)
    waiting = submit(client, memory_bytes=LARGE)
    assert ended(client, submit(client, memory_bytes=SMALL)) == ("completed", "")
    assert row(client, waiting)["reason"] == (
        "waits for resources: it needs 15G of memory on one node, and no free node has more than 2G"
    )
    gate.open()
    assert ended(client, waiting) == ("completed", "")


@pytest.mark.parametrize("sched", ["fcfs", "backfill"])
def test_small_jobs_do_not_take_what_a_large_one_waits_for(instance, gate, sched):
    client = start(instance, sched)
    submit(client, gate.script, memory_bytes=LARGE)
    whole = submit(client, memory_bytes=NODE)
    behind = submit(client, memory_bytes=SMALL)
    gate.await_tasks()
    gate.open()
    await_all(client)
    assert row(client, behind)["t_start"] >= row(client, whole)["t_end"]
