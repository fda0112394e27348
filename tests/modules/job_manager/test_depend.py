"""Jobs that wait for other jobs, or for a time."""

import itertools
import time

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import ended, events, nodes, row, submit


@pytest.fixture(scope="module")
def client(module_instance):
    return module_instance(*nodes()).client()


def cancel(client, id_):
    client.rpc("job-manager.cancel", {"ids": [id_]})


SCHEMES = ("afterstart", "after", "afterok", "afternotok", "afterany", "afterexcept")
MET = {
    "completed": {"afterstart", "after", "afterok", "afterany"},
    "failed": {"afterstart", "after", "afternotok", "afterany"},
    "canceled while it ran": {"afterstart", "after", "afternotok", "afterany", "afterexcept"},
    "canceled while it waited": {"afterany"},
}


@pytest.mark.parametrize("is_late", [False, True], ids=["named early", "named after its end"])
@pytest.mark.parametrize("fate", MET)
def test_each_scheme_is_met_or_ends_the_job(client, gate, fate, is_late):
    def depend():
        return {scheme: submit(client, after=[f"{scheme}:{first}"]) for scheme in SCHEMES}

    first = submit(client, f"{gate.script}; exit {int(fate == 'failed')}", urgency=0)
    dependents = None if is_late else depend()
    if fate != "canceled while it waited":
        client.rpc("job-manager.urgency", {"id": first, "urgency": 16})
        wait_for(lambda: "start" in [event["name"] for event in events(client, first)])
    if fate.startswith("canceled"):
        cancel(client, first)
    gate.open()
    ended(client, first)
    for scheme, id_ in (dependents or depend()).items():
        state, reason = ended(client, id_)
        if scheme in MET[fate]:
            assert state == "completed", scheme
        else:
            assert state == "failed" and reason.startswith(f"it waited for job {first} to"), scheme
            assert row(client, id_)["t_start"] is None


def test_a_job_waits_for_all_its_dependencies_and_says_so(client, gate):
    quick, slow = submit(client), submit(client, gate.script)
    job = submit(client, after=[f"afterok:{quick}", f"afterok:{slow}"])
    wait_for(lambda: row(client, job)["reason"] == f"waits for job {slow} to complete")
    assert row(client, job)["phase"] == "DEPEND"
    gate.open()
    assert ended(client, job) == ("completed", "")
    assert row(client, job)["t_start"] >= row(client, slow)["t_end"]


def test_a_failure_passes_down_a_chain(client):
    chain = [submit(client, "exit 1", urgency=0)]
    for _ in range(30):
        chain.append(submit(client, after=[f"afterok:{chain[-1]}"]))
    client.rpc("job-manager.urgency", {"id": chain[0], "urgency": 16})
    assert ended(client, chain[-1]) == (
        "failed",
        f"it waited for job {chain[-2]} to complete, but it never started (failed)",
    )


def test_singletons_of_one_name_run_in_turn(client, gate):
    first = submit(client, gate.script, name="nightly")
    ids = [submit(client, name="nightly", after=["singleton"]) for _ in range(3)]
    other = submit(client, name="weekly", after=["singleton"])
    assert ended(client, other) == ("completed", "")
    assert {row(client, id_)["phase"] for id_ in ids} == {"DEPEND"}
    gate.open()
    ended(client, ids[-1])
    jobs = [row(client, id_) for id_ in [first, *ids]]
    assert all(a["t_end"] <= b["t_start"] for a, b in itertools.pairwise(jobs))


def test_a_job_starts_no_earlier_than_its_begin_time(client):
    soon, far = round(time.time() + 0.5, 3), time.time() + 86400
    waiting, job = (submit(client, after=[f"begin-time:{when}"]) for when in (far, soon))
    assert ended(client, job) == ("completed", "") and row(client, job)["t_start"] >= soon
    assert row(client, waiting)["reason"].startswith("waits for its begin time")
    cancel(client, waiting)
