"""What the list of jobs says is true of the processes."""

import json
from collections import Counter

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, row, states, submit
from tests.processes import is_alive


@pytest.mark.parametrize("cores", [100, 500])
def test_as_many_jobs_run_as_there_are_cores(instance, gate, cores):
    flux = instance(*nodes(cores=f"0-{cores - 1}"))
    submit(flux.client(), gate.script, cc="1-500")
    pids = gate.await_tasks(cores)
    jobs = json.loads(flux.cli("jobs", "--json").stdout)
    assert Counter((job["state"], job["reason"]) for job in jobs) == Counter(
        {("running", ""): cores, ("queued", "waits for resources: no core is free"): 500 - cores}
    )
    assert len(gate.pids) == cores and all(map(is_alive, pids))
    gate.open()
    assert [job["state"] for job in await_all(flux.client())] == ["completed"] * 500
    assert len(gate.pids) == 500


def test_a_job_that_would_fit_is_told_that_it_waits_its_turn(instance, gate):
    client = instance("--sched", "fcfs", *nodes()).client()
    submit(client, gate.script)
    wide, narrow = submit(client, slots=4), submit(client)
    wait_for(lambda: states(client) == ["running", "queued", "queued"])
    assert row(client, wide)["reason"].endswith("it needs 4 cores, and there are 3 free cores")
    assert row(client, narrow)["reason"] == "waits for its turn behind earlier jobs"
    client.rpc("job-manager.cancel", {"ids": [wide]})
    assert ended(client, narrow) == ("completed", "")
