"""Jobs of a system instance, whose shells link over tcp, on hosts with networks of their own."""

import os
import signal
import time

import pytest

from fluxres.messages.exec import Abandon, Leftover, Output, Raised, Settle, Started, TaskFailed
from fluxres.model.idset import IdSet
from fluxres.wire import jobio
from tests.cluster.system import System
from tests.instance import PATIENCE_S, run, wait_for
from tests.modules.job_exec.manager import MB, Manager
from tests.processes import await_death, is_alive, numbers, parent_of


@pytest.fixture
def site(stack, network):
    return stack.enter_context(System(3, 'tbon.shell-ports = "8100-8102"', network=network)).boot()


@pytest.fixture
def jobs(site, tmp_path):
    return Manager(site, tmp_path)


def test_jobs_print_fail_and_hit_their_limits_while_rank_0_is_away(site, jobs, gate, tmp_path):
    fails = f"{gate.script}; [ $FLUX_TASK_RANK = 1 ] && exit 3; sleep 1000"
    starts = []
    for script, details in [
        (f"{gate.script}; seq 200000", {"output": "out"}),
        (fails, {"options": {"exit_on_error": True}}),
        ("echo $$ >>sleepers; sleep 1000", {"duration_s": 2}),
    ]:
        jobs.start(script, ranks="1-2", **details)
        starts.append(jobs.last)
    pids = gate.await_tasks(4) + wait_for(lambda: numbers(tmp_path / "sleepers")[1:])
    site.brokers[0].kill()
    gate.open()
    await_death(pids)
    wait_for(lambda: (tmp_path / "out").read_text().count("\n") == 400000)
    site.start(0)
    away_until = time.time()
    printer, failer, sleeper = (start.key for start in starts)
    jobs.connect(printer, failer, sleeper)
    for start in starts:
        jobs.resume(start)
    assert jobs.outcome(printer) == (0, "", "")
    assert jobs.outcome(failer)[1] == "task-exit" and jobs.find(failer, TaskFailed).host == "n2"
    assert jobs.outcome(sleeper)[1] == "timeout"
    assert sleeper[1] + 2 <= jobs.find(sleeper, Raised).time < away_until
    assert sorted(numbers(tmp_path / "out")) == sorted([*range(1, 200001)] * 2)


def test_input_crosses_machines_and_a_port_is_free_again_after_its_job(jobs):
    for ranks in ("0-2", "1-2", "1-2", "1-2", "1-2"):
        key = jobs.start("wc -c", ranks=ranks, start={"attached": True, "stdin": True})
        for number in range(3):
            jobs.feed(key, number * MB, bytes(MB if number < 2 else 0))
        assert jobs.output(key)[0].split() == [b"%d" % (2 * MB)] * len(IdSet.parse(ranks))


def test_a_job_fails_clearly_if_its_shells_cannot_link(jobs, network):
    for _ in range(3):
        jobs.wait(jobs.start("sleep 1000", ranks="0-1"), Started)
    assert "every port of tbon.shell-ports is in use" in jobs.outcome(jobs.start(ranks="0-1"))[2]
    run(*network.prefix(2), "ip", "route", "add", "unreachable", network.address(1))
    _, kind, note = jobs.outcome(jobs.start("sleep 1000", ranks="1-2"))
    assert kind == "exec" and f"first node at tcp://{network.address(1)}:810" in note


@pytest.mark.parametrize("victim", [0, 1])
def test_the_other_shell_notices_one_that_is_killed(site, jobs, gate, tmp_path, victim):
    jobs.start(f"echo $$ >task.$FLUX_TASK_RANK; {gate.script}", ranks="1-2")
    pids = gate.await_tasks(2)
    site.brokers[0].kill()
    os.kill(parent_of(numbers(tmp_path / f"task.{victim}")[0]), signal.SIGKILL)
    await_death(pids)


def test_a_restarted_broker_adopts_its_old_shells_and_serves_their_output(site, jobs, gate):
    script = f"echo first; {gate.script}; echo last; exit 3"
    key = jobs.start(script, ranks="1", start={"attached": True})
    pids = gate.await_tasks()
    site.brokers[1].kill()
    gate.open()
    await_death(pids)
    site.start(1)
    assert jobs.wait(key).status == 3 and not jobs.find(key, Raised)
    payloads = site.client(1).call_stream(Output(key), rank=1)
    assert [data for p in payloads for *_, data in jobio.unpack_output(p)] == [
        b"first\n",
        b"last\n",
    ]


def test_a_rank_that_comes_back_ends_the_run_that_was_abandoned_there(site, jobs, gate):
    key = jobs.start(gate.script, ranks="2", start={"name": "late"})
    pids = gate.await_tasks()
    site.brokers[2].send(signal.SIGSTOP)
    jobs.send(Abandon(key, IdSet([2])))
    assert jobs.wait(key).unconfirmed == IdSet([2]) and all(map(is_alive, pids))
    site.brokers[2].send(signal.SIGCONT)
    jobs.client.call(Settle(), rank=2, timeout_s=PATIENCE_S)
    assert not any(map(is_alive, pids))
    assert jobs.wait(key, Leftover).ranks == IdSet([2])
