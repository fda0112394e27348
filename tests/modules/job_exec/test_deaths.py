"""Whichever process is killed while jobs stream through, none is lost, doubled or left running."""

import os
import signal
from collections import Counter

import pytest

from tests.cluster.system import System, await_up
from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, scheduler, submit
from tests.processes import await_death, numbers, parent_of

LINES, JOBS = 3000, 6
SCRIPT = f"""
echo $FLUX_JOB_ID$FLUX_TASK_RANK >>began; setsid sleep 1000 & echo $$ $! >>pids
seq {LINES}; sleep 0.1; seq {LINES}
"""


@pytest.fixture(scope="module")
def site():
    with System(3, cores="0-3") as system:
        yield system.boot()


def process_above(pid, name, generations):
    for _ in range(generations):
        pid = parent_of(pid)
    with open(f"/proc/{pid}/comm") as comm:
        assert comm.read() == f"{name}\n"
    return pid


@pytest.mark.parametrize("victim", ["shell", "fork server", "scheduler", 1, 0])
def test_one_death(site, gate, tmp_path, victim):
    """The first job is held, so that the victim has one. The others meet the death as they may."""
    client, wide = site.client(), {"nodes": 3, "slots": 3, "cwd": tmp_path}
    first = submit(client, f"{SCRIPT}{gate.script}", output="{id}.out", **wide)
    task = gate.await_tasks(3)[-1]
    ids = [first, *(submit(client, SCRIPT, output="{id}.out", **wide) for _ in range(JOBS))]
    wait_for(lambda: len(numbers(tmp_path / "began")) > 6)
    if victim == "shell":
        os.kill(process_above(task, "fluxres-shell", 1), signal.SIGKILL)
    elif victim == "fork server":
        os.kill(process_above(task, "fluxres-fork", 2), signal.SIGKILL)
    elif victim == "scheduler":
        os.kill(scheduler(client)["pid"], signal.SIGKILL)
    else:
        site.brokers[victim].kill()
        site.start(victim)
        await_up(client := site.client(), "0-2")
    gate.open()
    rows = {row["id"]: row for row in await_all(client)}
    began = Counter(numbers(tmp_path / "began"))
    assert max(began.values()) == 1
    failed = [id_ for id_ in ids if rows[id_]["state"] != "completed"]
    for id_ in set(ids) - set(failed):
        assert [began[10 * id_ + task] for task in range(3)] == [1, 1, 1]
        assert Counter(numbers(tmp_path / f"{id_}.out")) == dict.fromkeys(range(1, LINES + 1), 6)
    if victim == "shell":
        assert failed == [first] and "output may be cut" in rows[first]["reason"]
    elif victim == "fork server":  # Only a job whose shell was still to be forked may fail.
        assert first not in failed and all("shell" in rows[id_]["reason"] for id_ in failed)
        assert all(sum(began[10 * id_ + task] for task in range(3)) < 3 for id_ in failed)
    elif victim == 1:  # Only the jobs that were on the node may fail.
        assert len(failed) <= 4 and all(rows[id_]["reason"] for id_ in failed)
    else:
        assert [rows[id_]["reason"] for id_ in failed] == []
    await_death(numbers(tmp_path / "pids"))
