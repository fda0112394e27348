"""How a job ends: signals, limits, the grace period, and that no process outlives it."""

import os
import signal
import time

import pytest

from fluxres.messages.exec import Cancel, Extend, Finished, Signal, Started, TaskFailed
from fluxres.model.shell_options import WarningSignal
from tests.instance import wait_for
from tests.modules.job_exec.manager import Manager, nodes, order
from tests.processes import await_death, is_alive, numbers, parent_of

DAEMONS = """
sleep 1000 & echo $! >>daemons
(setsid sleep 1000 & echo $! >>daemons)
(trap "" TERM; env -i setsid nohup sleep 1000 >/dev/null 2>&1 & echo $! >>daemons)
"""
# A program below the task, whose handler takes its time, and tells of each SIGTERM.
CHECKPOINTER = """
trap 'echo term' TERM; sleep 1000 & echo $$ >>ready; wait 2>/dev/null; sleep 0.4
echo saved; echo saved >>checkpoint
"""
FOREVER = "while :; do sleep 1000 & wait; done"


@pytest.fixture
def processes(gate, tmp_path):
    def started(tasks=1):
        pids = gate.await_tasks(tasks) + numbers(tmp_path / "daemons")
        assert len(pids) == 4 * tasks and all(map(is_alive, pids))
        return pids

    return started


def test_daemons_end_with_their_own_job_and_no_other(jobs, processes, gate):
    key = jobs.start(DAEMONS + gate.script, grace_s=0.2)
    pids = processes()
    assert jobs.run("setsid sleep 1000 &") == []
    assert all(map(is_alive, pids))
    gate.open()
    assert jobs.outcome(key) == (0, "", "")
    assert not any(map(is_alive, pids))


def test_a_canceled_task_that_ignores_sigterm_is_killed(jobs, processes, gate):
    script = f"trap '' TERM; {DAEMONS} {gate.script}"
    key = jobs.start(script, ranks="2-3", start={"default_grace_s": 0.2})
    pids = processes(2)
    jobs.cancel(key)
    assert jobs.outcome(key) == (137, "", "") and not jobs.find(key, TaskFailed)
    assert not any(map(is_alive, pids))


def test_a_job_that_is_canceled_as_it_starts_finishes(jobs, tmp_path):
    for ranks in ("0", "4", "0-4", "3-4"):
        jobs.send(start := order("sleep 1000", tmp_path, ranks=ranks), Cancel(start.key))
        assert jobs.outcome(start.key)[1:] == ("", "") and not jobs.wait(start.key).unconfirmed


def start_checkpointers(jobs, wrapper="", **details):
    (jobs.cwd / "program").write_text(CHECKPOINTER)
    key = jobs.start(f"{wrapper} sh program; true", output="out", grace_s=30, **details)
    count = len(details.get("ranks", "0").split(","))
    wait_for(lambda: len(numbers(jobs.cwd / "ready")) == count)
    return key


def words_in(path):
    return sorted(path.read_text().split()) if path.exists() else []


@pytest.mark.parametrize("wrapper", ["", "setsid -w"])
def test_whatever_a_job_started_gets_one_sigterm_and_the_grace_period(jobs, tmp_path, wrapper):
    key = start_checkpointers(jobs, wrapper, ranks="1,2")
    jobs.send(Extend(key, time.time()))
    assert jobs.outcome(key)[:2] == (143, "timeout")
    assert words_in(tmp_path / "out") == ["saved", "saved", "term", "term"]


def test_a_sigterm_that_is_passed_on_is_not_repeated_as_the_job_ends(jobs, tmp_path):
    key = start_checkpointers(jobs)
    jobs.send(Signal(key, signal.SIGTERM))
    assert jobs.outcome(key) == (143, "", "")
    assert words_in(tmp_path / "out") == ["saved", "term"]


@pytest.mark.parametrize("end", ["shutdown", "kill rank 0", "kill rank 1", "kill the supervisor"])
def test_the_grace_period_holds_however_brokers_end(instance, tmp_path, end):
    flux = instance(*nodes(2))
    start_checkpointers(Manager(flux, tmp_path), ranks="0,1")
    if end == "shutdown":
        flux.stop()
    elif end == "kill the supervisor":
        os.kill(parent_of(flux.pid(0)), signal.SIGKILL)
    else:
        flux.kill(int(end[-1]))
    await_death(numbers(tmp_path / "ready"))
    wait_for(lambda: words_in(tmp_path / "out") == ["saved", "saved", "term", "term"])


def test_a_time_limit_can_be_extended_and_is_announced_by_a_signal(jobs, gate):
    script = f"trap 'echo warned; exit 5' USR2; {gate.script} & {FOREVER}"
    options = {"warning": WarningSignal(signal.SIGUSR2, 100)}
    key = jobs.start(
        script, ranks="3-4", duration_s=1000, options=options, start={"attached": True}
    )
    gate.await_tasks(2)
    jobs.send(Extend(key, time.time() + 100.1))
    assert (jobs.output(key)[0], jobs.outcome(key)) == (b"warned\n" * 2, (5, "", ""))


def test_a_signal_reaches_every_task_once(jobs, gate, tmp_path):
    script = f"trap 'echo 1 >>got' USR1; trap 'exit 9' HUP; {gate.script} & {FOREVER}"
    key = jobs.start(script, ranks="0-4")
    gate.await_tasks(5)
    jobs.send(Signal(key, signal.SIGUSR1, number=1))
    wait_for(lambda: len(numbers(tmp_path / "got")) == 5)
    jobs.send(Signal(key, signal.SIGUSR1, number=1), Signal(key, signal.SIGHUP))
    assert jobs.outcome(key) == (9, "", "") and len(numbers(tmp_path / "got")) == 5


@pytest.mark.parametrize(
    ("options", "status", "note"),
    [
        ({"exit_on_error": True}, 3, "task 1 on n4 exited with 3, and exit-on-error is set"),
        ({"exit_timeout_s": 0.1}, 0, "task 1 on n4 exited with 0, and others still ran 0.1s later"),
    ],
)
def test_one_tasks_exit_can_end_the_rest(jobs, options, status, note):
    script = f"[ $FLUX_TASK_RANK = 1 ] && exit {status}; sleep 1000"
    assert jobs.outcome(jobs.start(script, ranks="2,4", options=options)) == (
        143,
        "task-exit",
        note,
    )


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_shell_fails_its_job_alone_and_leaves_nothing(jobs, processes, gate, victim):
    other = jobs.start("sleep 1000", ranks="0-1")
    jobs.wait(other, Started)
    script = f"{DAEMONS} echo $PPID >shell.$FLUX_TASK_RANK; {gate.script}"
    key = jobs.start(script, ranks="0-1", grace_s=0.2)
    pids = processes(2)
    os.kill(numbers(jobs.cwd / f"shell.{victim}")[0], signal.SIGKILL)
    _, kind, note = jobs.outcome(key)
    assert kind == "node-failure" and "output may be cut" in note
    assert not jobs.wait(key).unconfirmed and not any(map(is_alive, pids))
    assert jobs.run("echo next") == ["next"] and not jobs.find(other, Finished)


def test_a_task_that_stops_its_shell_does_not_hold_up_its_job(jobs):
    assert jobs.run("kill -STOP $PPID; echo on") == ["on"]


def test_jobs_outlive_the_fork_server(jobs, processes, gate):
    key = jobs.start(DAEMONS + gate.script, grace_s=0.2)
    pids = processes()
    shell = parent_of(pids[0])
    os.kill(server := parent_of(shell), signal.SIGKILL)
    await_death([server])
    jobs.client.rpc("exec.ping")
    assert jobs.run("echo next") == ["next"]
    gate.open()
    assert jobs.outcome(key) == (0, "", "") and not any(map(is_alive, pids))
    await_death([shell])


def test_nothing_outlives_a_killed_broker(instance, tmp_path, processes, gate):
    flux = instance(*nodes(2))
    Manager(flux, tmp_path).start(DAEMONS + gate.script, ranks="1", grace_s=0.2)
    pids = processes()
    pids += [shell := parent_of(pids[0]), parent_of(shell)]
    flux.kill(1)
    await_death(pids)
